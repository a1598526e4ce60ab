#include "io/table_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/csv_file.h"
#include "io/npy.h"
#include "io/npy_reader.h"

gem_table_format gem_table_format_of(const char *path) {
    return gem_path_is_hdf5(path)                 ? GEM_HDF5
           : gem_path_has_extension(path, ".npy") ? GEM_NPY
                                                  : GEM_CSV;
}

bool gem_path_is_table(const char *path) {
    return gem_table_format_of(path) != GEM_CSV || gem_path_has_extension(path, ".csv");
}

gem_status gem_table_file_read(const char *path, const char *name, const char *const *plain_names,
                               const gem_query *query) {
    const gem_table_format format = gem_table_format_of(path);
    return format == GEM_HDF5  ? gem_hdf5_table_read(path, name, query)
           : format == GEM_NPY ? gem_npy_read_table(path, plain_names, query)
                               : gem_csv_file_read(path, query);
}

static void write_header(gem_table_writer *self) {
    const gem_layout *layout = &self->layout;
    if (self->format == GEM_NPY)
        gem_npy_write_header(self->file, layout, 1, &self->rows);
    for (size_t i = 0; self->format == GEM_CSV && i < layout->count; i++)
        fprintf(self->file, "%s%c", layout->fields[i].name, i + 1 < layout->count ? ',' : '\n');
    for (size_t i = 0; self->format == GEM_RAW && i < layout->header_bytes && !ferror(self->file);
         i++)
        fputc(0, self->file);
}

gem_status gem_table_writer_open(gem_table_writer *writer, const char *path,
                                 const gem_config *config) {
    if (strcmp(path, "-") != 0)
        GEM_TRY(gem_output_open(path, &writer->output));
    writer->file = writer->output ? gem_output_file(writer->output) : stdout;
    writer->capacity = writer->format == GEM_HDF5 ? GEM_HDF5_CHUNK_ROWS : 1024;
    writer->records = calloc(writer->capacity, writer->layout.record_bytes);
    if (!writer->records)
        return gem_fail_memory();
    write_header(writer);
    return writer->format == GEM_HDF5 ? gem_hdf5_table_create(&writer->hdf5, writer->output, config,
                                                              writer->name, &writer->layout)
                                      : GEM_OK;
}

/* A full disk shows here, and not only after all the work. */
static gem_status check_file(const gem_table_writer *self) {
    if (ferror(self->file))
        return gem_fail(GEM_FAILED, "cannot write %s: %m",
                        self->output ? gem_output_path(self->output) : "to standard output");
    return GEM_OK;
}

static gem_status flush(gem_table_writer *self) {
    if (self->format == GEM_HDF5 && self->held)
        GEM_TRY(gem_hdf5_table_append(&self->hdf5, self->records, self->held));
    else if (self->format != GEM_CSV)
        fwrite(self->records, self->layout.record_bytes, self->held, self->file);
    memset(self->records, 0, self->held * self->layout.record_bytes);
    self->held = 0;
    return check_file(self);
}

static void write_text(const gem_table_writer *self, const uint64_t *values) {
    for (size_t i = 0; i < self->layout.count; i++) {
        fprintf(self->file, self->layout.fields[i].kind == GEM_SIGNED ? "%" PRId64 : "%" PRIu64,
                values[i]);
        fputc(i + 1 == self->layout.count ? '\n' : ',', self->file);
    }
}

gem_status gem_table_writer_add(gem_table_writer *writer, const uint64_t *values) {
    const gem_layout *layout = &writer->layout;
    if (writer->format == GEM_CSV)
        write_text(writer, values);
    for (size_t i = 0; writer->format != GEM_CSV && i < layout->count; i++)
        if (!gem_field_put(&layout->fields[i], values[i],
                           writer->records + writer->held * layout->record_bytes))
            return gem_fail(GEM_FAILED, "record %" PRIu64 ": its %s does not fit in %u bits",
                            writer->rows, layout->fields[i].name, layout->fields[i].bits);
    writer->rows++;
    return ++writer->held == writer->capacity ? flush(writer) : GEM_OK;
}

/* HDF5 compresses a chunk at a time, so it gets whole ones. */
static gem_status hold_records(gem_table_writer *self, const uint8_t *records, size_t count) {
    const size_t bytes = self->layout.record_bytes;
    for (size_t taken; count; count -= taken, records += taken * bytes) {
        taken = GEM_MIN(count, self->capacity - self->held);
        memcpy(self->records + self->held * bytes, records, taken * bytes);
        self->held += taken;
        if (self->held == self->capacity)
            GEM_TRY(flush(self));
    }
    return GEM_OK;
}

gem_status gem_table_writer_add_encoded(gem_table_writer *writer, const void *bytes, size_t size,
                                        size_t rows) {
    writer->rows += rows;
    if (writer->format == GEM_HDF5)
        return hold_records(writer, bytes, rows);
    fwrite(bytes, 1, size, writer->file);
    return check_file(writer);
}

gem_status gem_table_writer_finish(gem_table_writer *writer) {
    GEM_TRY(flush(writer));
    if (writer->format == GEM_NPY && fseek(writer->file, 0, SEEK_SET) != 0)
        return gem_fail(GEM_FAILED, "cannot write %s: %m", gem_output_path(writer->output));
    if (writer->format == GEM_NPY)
        write_header(writer);
    return gem_hdf5_close(&writer->hdf5.file, GEM_OK);
}

void gem_table_writer_close(gem_table_writer *writer) {
    gem_hdf5_close(&writer->hdf5.file, GEM_FAILED); /* still open only after a failure */
    gem_output_close(writer->output);
    free(writer->records);
}

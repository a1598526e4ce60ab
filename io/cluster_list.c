#include "io/cluster_list.h"

#include <inttypes.h>

#include "api/analyser.h"

/* Whether a channel needs more than 16 bits. Only a card that can reach so far is searched. */
static bool has_high_channels(const gem_streams *streams) {
    for (size_t s = 0; s < streams->count; s++) {
        const gem_span *span = &streams->span[s];
        if (span->first_channel + gem_record_channels(span->record) > UINT16_MAX + 1 &&
            gem_stream_channel_limit(streams, s, NULL) > UINT16_MAX + 1)
            return true;
    }
    return false;
}

gem_status gem_cluster_list_open(gem_table_writer *writer, const char *path,
                                 const gem_config *config, const gem_streams *streams) {
    const bool needs_wide_channels =
        config->packs.kind == GEM_LOCAL_RULE && has_high_channels(streams);
    char columns[160];
    snprintf(columns, sizeof columns,
             "time:u64le,position:f64le,%scharge:u64le,size:u64le,span:u64le,"
             "first_channel:u%dle,channels:u32le,valley:u32le,outcome:u8",
             config->readout.layout == GEM_ROW ? "" : "y:f64le,", needs_wide_channels ? 32 : 16);
    writer->format = gem_table_format_of(path);
    writer->name = "clusters";
    GEM_TRY(gem_layout_parse(columns, &writer->layout));
    return gem_table_writer_open(writer, path, config);
}

/* The columns that differ from one list to another. */
typedef struct list {
    gem_table_writer *writer;
    bool has_y, has_wide_channels;
} list;

/* The host is little-endian, so a value's first bytes are its low ones. */
GEM_INLINE uint8_t *put(uint8_t *bytes, const void *value, size_t size) {
    memcpy(bytes, value, size);
    return bytes + size;
}

static size_t pack_rows(const void *context, const gem_listed_cluster *rows, size_t count,
                        uint8_t *bytes) {
    const list self = *(const list *)context;
    uint8_t *end = bytes;
    for (const gem_listed_cluster *row = rows; row < rows + count; row++) {
        end = put(end, &row->time, 8);
        end = put(end, &row->position, 8);
        end = self.has_y ? put(end, &row->y, 8) : end;
        end = put(end, &row->charge, 8);
        end = put(end, &row->size, 8);
        end = put(end, &row->span, 8);
        end = self.has_wide_channels ? put(end, &row->first_channel, 4)
                                     : put(end, &row->first_channel, 2);
        end = put(end, &row->channels, 4);
        end = put(end, &row->valley, 4);
        *end++ = (uint8_t)row->outcome;
    }
    return (size_t)(end - bytes);
}

/* NaN is an empty cell. */
static int spell_centroid(char *text, double value) {
    return isnan(value) ? sprintf(text, ",") : sprintf(text, "%.4f,", value);
}

/* No line reaches 200 bytes, since a centroid lies on the detector. */
static size_t spell_rows(const void *context, const gem_listed_cluster *rows, size_t count,
                         uint8_t *bytes) {
    const list *self = context;
    char *end = (char *)bytes;
    for (const gem_listed_cluster *row = rows; row < rows + count; row++) {
        end += sprintf(end, "%" PRIu64 ",", row->time);
        end += spell_centroid(end, row->position);
        end += self->has_y ? spell_centroid(end, row->y) : 0;
        end += sprintf(end, "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%u,%u,%u,%s\n", row->charge,
                       row->size, row->span, row->first_channel, row->channels, row->valley,
                       gem_counter_name(row->outcome));
    }
    return (size_t)(end - (char *)bytes);
}

static gem_status write_rows(void *context, const void *bytes, size_t size, size_t rows) {
    const list *self = context;
    return gem_table_writer_add_encoded(self->writer, bytes, size, rows);
}

gem_status gem_cluster_list_write(gem_table_writer *writer, const gem_analyser *analyser) {
    list self = {writer, gem_layout_find(&writer->layout, "y"),
                 gem_layout_find(&writer->layout, "first_channel")->bits > 16};
    const gem_row_sink sink = {writer->format == GEM_CSV ? spell_rows : pack_rows, write_rows,
                               &self};
    GEM_TRY(gem_analyser_list_into(analyser, &sink));
    return gem_table_writer_finish(writer);
}

gem_status gem_cluster_list_outcome(const gem_cell *cell, gem_counter *outcome) {
    *outcome = GEM_ACCEPTED;
    if (!cell->column)
        return GEM_OK;
    for (; gem_counter_name(*outcome); ++*outcome)
        if (cell->text ? gem_cell_equals(cell, gem_counter_name(*outcome))
                       : cell->whole == *outcome)
            return GEM_OK;
    gem_error_set("outcome is not one of %s", gem_counter_name(GEM_ACCEPTED));
    for (gem_counter other = GEM_ACCEPTED + 1; gem_counter_name(other); other++)
        gem_error_set("%s, %s", gem_error_message(), gem_counter_name(other));
    return GEM_FAILED;
}

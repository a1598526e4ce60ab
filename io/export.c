#include "io/export.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/input.h"
#include "core/merge.h"
#include "io/inputs.h"

enum { CHANNEL, CHARGE, TIME, STREAM, CARD_CHANNEL, PHOTON, X, Y, PLANE, QUANTITIES };
static const char *const names[] = {"channel", "charge", "time", "stream", "card_channel",
                                    "photon",  "x",      "y",    "plane",  NULL};

typedef struct table {
    gem_table_writer writer;
    unsigned quantities[GEM_MAX_FIELDS]; /* by field */
    bool has_places, has_plane;
} table;

/* Channels get more bits only where they need them. Text has no types, so it is spared the look. */
static gem_status choose_columns(const gem_streams *streams, const char *columns,
                                 gem_table_writer *writer) {
    const bool is_many =
        writer->format == GEM_CSV || gem_input_check_pack_channels(streams) != GEM_OK;
    const bool is_wide = gem_streams_record(streams) == GEM_WIDE;
    const char *const types[] = {is_many ? "u32le" : "u16le",
                                 "u16le",
                                 "u64le",
                                 "u8",
                                 is_wide ? "u16le" : "u8",
                                 "i64le",
                                 "u16le",
                                 is_many ? "u32le" : "u16le",
                                 "u8"};
    char text[GEM_MAX_FIELDS * 32] = "";
    for (size_t count = 0; count < GEM_MAX_FIELDS; count++) {
        gem_short_text name;
        unsigned quantity;
        columns += strspn(columns, ", ");
        const size_t length = strcspn(columns, ", "), used = strlen(text);
        if (!length)
            break;
        snprintf(name.text, sizeof name.text, "%.*s", (int)length, columns);
        GEM_TRY(gem_parse_choice(name.text, names, &quantity));
        snprintf(text + used, sizeof text - used, "%s%s:%s", count ? "," : "", names[quantity],
                 types[quantity]);
        columns += length;
    }
    return gem_layout_parse(text, &writer->layout);
}

static gem_status check_quantity(const gem_export *export, unsigned quantity) {
    const gem_readout_layout layout = export->config->readout.layout;
    if (quantity == PHOTON && !export->photons)
        return gem_fail(GEM_INVALID, "only data from `gen --truth` have the column photon");
    if ((quantity == X || quantity == Y) && !gem_layout_has_pads(layout))
        return gem_fail(GEM_INVALID, "readout.layout: only pads have the columns x and y");
    if (quantity == PLANE && !gem_layout_planes(layout))
        return gem_fail(GEM_INVALID, "readout.layout: only strip planes have the column plane");
    return GEM_OK;
}

static gem_status open_table(const gem_export *export, const char *path, table *self) {
    gem_table_writer *writer = &self->writer;
    const char *usual = export->photons ? "channel,charge,time,photon" : "channel,charge,time";
    writer->format = export->layout ? GEM_RAW : gem_table_format_of(path);
    writer->name = "events";
    if (export->layout)
        writer->layout = *export->layout;
    else if (choose_columns(export->streams, export->columns ? export->columns : usual, writer) !=
             GEM_OK)
        return gem_fail(GEM_INVALID, "--columns: %s", gem_error_message());
    for (size_t i = 0; i < writer->layout.count; i++) {
        const gem_field *field = &writer->layout.fields[i];
        if (gem_parse_choice(field->name, names, &self->quantities[i]) != GEM_OK)
            return gem_fail(GEM_INVALID, "--layout: %s", gem_error_message());
        GEM_TRY(check_quantity(export, self->quantities[i]));
        self->has_places |= self->quantities[i] >= X;
        self->has_plane |= self->quantities[i] == PLANE;
    }
    return gem_table_writer_open(writer, path, export->config);
}

/* Returns false if a signed or floating field would change the number. */
static bool convert(const gem_field *field, bool is_signed, uint64_t *value) {
    const bool is_negative = is_signed && (int64_t)*value < 0;
    if (field->kind != GEM_FLOAT)
        return field->kind == GEM_SIGNED ? is_signed || *value <= INT64_MAX : !is_negative;
    const bool is_exact = is_negative || *value <= UINT64_C(1) << 53;
    *value = gem_bits_of((double)(int64_t)*value);
    return is_exact;
}

static gem_status write_event(const gem_export *export, size_t stream, size_t index, table *self) {
    const gem_span *span = &export->streams->span[stream];
    const gem_event event = gem_span_event(span, index);
    const int64_t photon =
        export->photons && export->photons[stream] ? export->photons[stream][index] : -1;
    const gem_place place = self->has_places
                                ? gem_readout_place(&export->config->readout, event.channel)
                                : (gem_place){0};
    const uint64_t known[QUANTITIES] = {[CHANNEL] = self->has_plane ? place.x : event.channel,
                                        [CHARGE] = event.charge,
                                        [TIME] = event.time,
                                        [STREAM] = stream,
                                        [CARD_CHANNEL] = event.channel - span->first_channel,
                                        [PHOTON] = (uint64_t)photon,
                                        [X] = place.x,
                                        [Y] = place.y,
                                        [PLANE] = place.y};
    uint64_t values[GEM_MAX_FIELDS];
    for (size_t i = 0; i < self->writer.layout.count; i++) {
        const gem_field *field = &self->writer.layout.fields[i];
        values[i] = known[self->quantities[i]];
        if (!convert(field, self->quantities[i] == PHOTON, &values[i]))
            return gem_fail(GEM_FAILED, "record %" PRIu64 ": its %s does not fit the field's type",
                            self->writer.rows, field->name);
    }
    return gem_table_writer_add(&self->writer, values);
}

static gem_status write_stream(const gem_export *export, size_t stream, table *self) {
    for (size_t i = 0; i < export->streams->span[stream].events; i++)
        GEM_TRY(write_event(export, stream, i, self));
    return GEM_OK;
}

static gem_status write_merged(const gem_export *export, table *self) {
    gem_streams rest = *export->streams;
    gem_merge merge;
    for (gem_merge_start(&merge, &rest); merge.heads; gem_merge_take(&merge)) {
        const size_t stream = (size_t)(merge.heap[0].span - rest.span);
        GEM_TRY(write_event(export, stream,
                            export->streams->span[stream].events - rest.span[stream].events, self));
    }
    return GEM_OK;
}

static gem_status write_file(const gem_export *export, const char *path, table *self) {
    GEM_TRY(open_table(export, path, self));
    for (size_t s = 0; export->by_stream && s < export->streams->count; s++)
        GEM_TRY(write_stream(export, s, self));
    if (!export->by_stream)
        GEM_TRY(write_merged(export, self));
    GEM_TRY(gem_table_writer_finish(&self->writer));
    return gem_output_commit(&self->writer.output, self->writer.output != NULL);
}

gem_status gem_export_file(const gem_export *export, const char *path) {
    table self = {0};
    const gem_status status = write_file(export, path, &self);
    gem_table_writer_close(&self.writer);
    return status;
}

static void name_stream(const gem_export *export, const char *folder, size_t stream,
                        char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/stream-%03zu.%s", folder, stream, export->layout ? "raw" : "csv");
}

/* Files beyond the last stream are another set's, and would be taken for part of this one. */
static gem_status check_folder(const gem_export *export, const char *folder, bool replace) {
    for (size_t s = 0; s < GEM_MAX_STREAMS; s++) {
        char path[PATH_MAX];
        name_stream(export, folder, s, path);
        if (!replace && access(path, F_OK) == 0)
            return gem_fail(GEM_FAILED, "%s exists; --force replaces the streams there", path);
        if (s >= export->streams->count && gem_inputs_find(path))
            return gem_fail(GEM_INVALID, "--force would remove the input %s", path);
    }
    return GEM_OK;
}

static gem_status remove_other_streams(const gem_export *export, const char *folder) {
    for (size_t s = export->streams->count; s < GEM_MAX_STREAMS; s++) {
        char path[PATH_MAX];
        name_stream(export, folder, s, path);
        if (unlink(path) != 0 && errno != ENOENT)
            return gem_fail(GEM_FAILED, "cannot remove %s, which is left from another data set: %m",
                            path);
    }
    return GEM_OK;
}

static gem_status write_folder(const gem_export *export, const char *folder, bool replace,
                               table *tables) {
    gem_output *outputs[GEM_MAX_STREAMS];
    const size_t count = export->streams->count;
    GEM_TRY(check_folder(export, folder, replace));
    for (size_t s = 0; s < count; s++) {
        char path[PATH_MAX];
        name_stream(export, folder, s, path);
        GEM_TRY(open_table(export, path, &tables[s]));
        outputs[s] = tables[s].writer.output;
    }
    for (size_t s = 0; s < count; s++) {
        GEM_TRY(write_stream(export, s, &tables[s]));
        GEM_TRY(gem_table_writer_finish(&tables[s].writer));
    }
    GEM_TRY(gem_output_commit(outputs, count));
    return remove_other_streams(export, folder);
}

gem_status gem_export_folder(const gem_export *export, const char *folder, bool replace) {
    gem_output *made;
    GEM_TRY(gem_output_open_folder(folder, &made));
    table *tables = calloc(GEM_MAX_STREAMS, sizeof *tables);
    const gem_status status =
        tables ? write_folder(export, folder, replace, tables) : gem_fail_memory();
    for (size_t s = 0; tables && s < export->streams->count; s++)
        gem_table_writer_close(&tables[s].writer);
    free(tables);
    gem_output_close(made);
    return status;
}

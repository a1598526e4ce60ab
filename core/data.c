#include "core/data.h"

#include <inttypes.h>
#include <stdlib.h>
#define XXH_INLINE_ALL         /* for a state on the stack, which must match the code */
#define XXH_PREFETCH_DIST 2048 /* the default is too short for data that is not in the cache */
#include <xxhash.h>

#include "base/error.h"

gem_status gem_data_new(gem_data **data) {
    *data = calloc(1, sizeof **data);
    if (!*data)
        return gem_fail_memory();
    gem_settings_init(&(*data)->settings);
    return GEM_OK;
}

void gem_data_free(gem_data *data) {
    if (!data)
        return;
    for (size_t s = 0; s < data->streams.count; s++) {
        gem_unmap(&data->source[s].mapping);
        free(data->source[s].photons);
        free(data->source[s].name);
    }
    for (size_t w = 0; w < data->warnings; w++)
        free(data->warning[w]);
    free(data);
}

gem_status gem_settings_new(const gem_data *data, gem_settings **settings) {
    *settings = malloc(sizeof **settings);
    if (!*settings)
        return gem_fail_memory();
    if (data)
        **settings = data->settings;
    else
        gem_settings_init(*settings);
    return GEM_OK;
}

gem_status gem_data_warn(gem_data *data) {
    if (data->warnings == GEM_COUNT(data->warning))
        return GEM_OK;
    char *warning = strdup(gem_error_message());
    if (!warning)
        return gem_fail_memory();
    data->warning[data->warnings++] = warning;
    return GEM_OK;
}

const char *gem_data_warning(const gem_data *data, size_t index) {
    return index < data->warnings ? data->warning[index] : NULL;
}

const void *gem_data_stream(const gem_data *data, size_t stream, size_t *events,
                            uint32_t *first_channel, int *is_wide) {
    if (stream >= data->streams.count)
        return NULL;
    const gem_span *span = &data->streams.span[stream];
    *events = span->events;
    *first_channel = span->first_channel;
    *is_wide = span->record == GEM_WIDE;
    return span->records;
}

const char *gem_data_stream_photons(const gem_data *data, size_t stream) {
    return stream < data->streams.count ? data->source[stream].photons : NULL;
}

static gem_status check_channels(const char *name, gem_record record, const uint8_t *records,
                                 size_t events, uint64_t first_channel) {
    if (first_channel >= GEM_MAX_LOCAL_CHANNELS)
        return gem_fail(GEM_FAILED, "%s: first channel %" PRIu64 " is above %d", name,
                        first_channel, GEM_MAX_LOCAL_CHANNELS - 1);
    if (first_channel + gem_record_channels(record) <= GEM_MAX_LOCAL_CHANNELS)
        return GEM_OK;
    const gem_span span = {records, events, 0, record};
    for (size_t i = 0; i < events; i++) {
        const uint64_t channel = first_channel + gem_span_event(&span, i).channel;
        if (channel >= GEM_MAX_LOCAL_CHANNELS)
            return gem_fail(GEM_FAILED, "%s: event %zu is on channel %" PRIu64 ", above %d", name,
                            i, channel, GEM_MAX_LOCAL_CHANNELS - 1);
    }
    return GEM_OK;
}

static gem_status add_stream(gem_data *data, const gem_stream_file *file, const uint8_t *records,
                             size_t events, gem_mapping mapping) {
    const size_t s = data->streams.count;
    if (s == GEM_MAX_STREAMS)
        return gem_fail(GEM_FAILED, "%s: more than %d streams", file->path, GEM_MAX_STREAMS);
    GEM_TRY(check_channels(file->path, data->record, records, events, file->first_channel));
    char *name = strdup(file->path), *photons = file->photons ? strdup(file->photons) : NULL;
    if (!name || (file->photons && !photons)) {
        free(name);
        free(photons);
        return gem_fail_memory();
    }
    data->source[s] = (gem_source){name, mapping, photons, file->xxh3};
    /* An empty stream still needs an address to do arithmetic on. */
    static const uint8_t nothing[1];
    data->streams.span[s] = (gem_span){records ? records : nothing, events,
                                       (uint32_t)file->first_channel, data->record};
    data->streams.count++;
    size_t mapped = 0;
    for (size_t i = 0; i <= s; i++)
        mapped += data->source[i].mapping.size ? gem_span_bytes(&data->streams.span[i]) : 0;
    data->streams.is_large_mapping =
        mapped > GEM_STRIDE && mapped == gem_streams_bytes(&data->streams);
    return GEM_OK;
}

gem_status gem_data_set_record(gem_data *data, gem_record record) {
    if (record == data->record)
        return GEM_OK;
    if (data->streams.count)
        return gem_fail(GEM_INVALID, "a stream of %s records cannot join streams of %s ones",
                        gem_record_name(record), gem_record_name(data->record));
    data->record = record;
    return gem_settings_set(&data->settings, "dataset.record", gem_record_name(record));
}

static gem_status wrap(gem_data *data, gem_record record, const void *records, size_t events,
                       uint32_t first_channel) {
    char name[32];
    snprintf(name, sizeof name, "stream %zu", data->streams.count);
    if (events && !records)
        return gem_fail(GEM_INVALID, "%s: the records are NULL", name);
    GEM_TRY(gem_data_set_record(data, record));
    const gem_stream_file file = {.path = name, .first_channel = first_channel};
    return add_stream(data, &file, records, events, (gem_mapping){NULL, 0});
}

gem_status gem_data_wrap(gem_data *data, const void *records, size_t events,
                         uint32_t first_channel) {
    return wrap(data, GEM_NARROW, records, events, first_channel);
}

gem_status gem_data_wrap_wide(gem_data *data, const void *records, size_t events,
                              uint32_t first_channel) {
    return wrap(data, GEM_WIDE, records, events, first_channel);
}

/* Fails on a file of the wrong length, and says whether it may just have been cut short. */
static gem_status check_length(const gem_stream_file *file, gem_record record, size_t bytes,
                               bool *truncated) {
    const size_t events = bytes / gem_record_bytes(record),
                 stray = bytes % gem_record_bytes(record);
    const bool miscounted = file->events.given && file->events.value != events;
    *truncated = miscounted ? events < file->events.value : stray > 0;
    if (!stray && !miscounted)
        return GEM_OK;
    gem_error_set("%s holds %zu events", file->path, events);
    if (stray)
        gem_error_set("%s and %zu stray byte%s", gem_error_message(), stray, stray > 1 ? "s" : "");
    if (miscounted)
        gem_error_set("%s, but its data set says events = %" PRIu64, gem_error_message(),
                      file->events.value);
    if (stray && record == GEM_NARROW && bytes % GEM_WIDE_BYTES == 0)
        gem_error_set("%s (if its records have 12 bytes, set dataset.record=wide)",
                      gem_error_message());
    return GEM_FAILED;
}

static gem_status accept_length(gem_data *data, const gem_stream_file *file, size_t bytes,
                                unsigned flags) {
    bool truncated;
    if (check_length(file, data->record, bytes, &truncated) == GEM_OK)
        return GEM_OK;
    if (!truncated)
        return GEM_FAILED;
    if (!(flags & GEM_ALLOW_TRUNCATED))
        return gem_fail(GEM_FAILED, "%s; --allow-truncated uses the whole records",
                        gem_error_message());
    return gem_data_warn(data);
}

gem_status gem_data_adopt(gem_data *data, gem_mapping mapping, const gem_stream_file *file,
                          unsigned flags) {
    gem_status status = accept_length(data, file, mapping.size, flags);
    if (status == GEM_OK)
        status = add_stream(data, file, mapping.bytes,
                            mapping.size / gem_record_bytes(data->record), mapping);
    if (status != GEM_OK)
        gem_unmap(&mapping);
    return status;
}

gem_status gem_data_check_order(const gem_data *data) {
    for (size_t s = 0; s < data->streams.count; s++) {
        const gem_span *span = &data->streams.span[s];
        const size_t i = gem_span_find_disorder(span);
        if (i)
            return gem_fail(
                GEM_FAILED,
                "%s: time goes backwards at event %zu, from %" PRIu64 " to %" PRIu64
                "; a stream must be sorted by time, which is the job of `gemsxr import`",
                data->source[s].name, i, gem_span_time(span, i - 1), gem_span_time(span, i));
    }
    return GEM_OK;
}

gem_status gem_data_explain(const gem_data *data, gem_status status) {
    if (status == GEM_FAILED || status == GEM_INVALID)
        GEM_TRY(gem_data_check_order(data));
    return status;
}

uint64_t gem_streams_checksum(const gem_streams *streams, size_t stream) {
    XXH3_state_t hash = {0};
    XXH3_64bits_reset(&hash);
    for (gem_span rest = streams->span[stream]; rest.events;) {
        const gem_span part = gem_span_take(&rest, GEM_STRIDE_EVENTS);
        XXH3_64bits_update(&hash, part.records, gem_span_bytes(&part));
        gem_span_release(streams, &part);
    }
    return XXH3_64bits_digest(&hash);
}

gem_status gem_data_verify(const gem_data *data) {
    for (size_t s = 0; s < data->streams.count; s++) {
        const gem_source *source = &data->source[s];
        if (!source->xxh3.given)
            continue;
        const uint64_t found = gem_streams_checksum(&data->streams, s);
        if (found != source->xxh3.value)
            return gem_fail(GEM_FAILED,
                            "%s has changed: its xxh3 is %016" PRIx64
                            ", but its data set says %016" PRIx64,
                            source->name, found, source->xxh3.value);
    }
    return gem_data_check_order(data);
}

uint64_t gem_streams_digest_of(const gem_streams *streams, const uint64_t *checksums) {
    uint64_t pairs[GEM_MAX_STREAMS][2] = {{0}};
    for (size_t s = 0; s < streams->count; s++) {
        pairs[s][0] = streams->span[s].first_channel;
        pairs[s][1] = checksums[s];
    }
    return XXH3_64bits(pairs, streams->count * sizeof pairs[0]);
}

uint64_t gem_streams_digest(const gem_streams *streams) {
    uint64_t checksums[GEM_MAX_STREAMS];
    for (size_t s = 0; s < streams->count; s++)
        checksums[s] = gem_streams_checksum(streams, s);
    return gem_streams_digest_of(streams, checksums);
}

uint64_t gem_data_digest(const gem_data *data) {
    return gem_streams_digest(&data->streams);
}

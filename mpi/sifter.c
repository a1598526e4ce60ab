#include "mpi/sifter.h"

#include "base/array.h"
#include "base/error.h"
#include "core/data.h"

struct gem_sifter {
    const gem_reporter *reporter;
    gem_driver *driver;
    gem_parcel *parcel; /* that is being filled */

    /* By channel. */
    uint32_t channels;
    bool *is_border, *is_own;
    uint8_t *stream_of; /* the first of the rank's streams that can name it */
};

static uint32_t end_of_territory(const gem_streams *streams, const gem_span *card) {
    uint32_t end = card->first_channel + gem_record_channels(card->record);
    for (const gem_span *other = streams->span; other < streams->span + streams->count; other++)
        if (other->first_channel > card->first_channel)
            end = GEM_MIN(end, other->first_channel);
    return end;
}

/* Flags these channels and their neighbours. Among pads it flags a few more, which does no harm. */
static void flag_around(gem_sifter *self, int64_t first, int64_t end) {
    const gem_readout *readout = &self->reporter->rule->readout;
    const int64_t gap = readout->channel_gap, rows = readout->layout == GEM_ROW ? 0 : gap;
    for (int64_t down = -rows; down <= rows; down++) {
        const int64_t from = GEM_MAX(first + down * readout->columns - gap, 0);
        const int64_t to = GEM_MIN(end + down * readout->columns + gap, (int64_t)self->channels);
        if (from < to)
            memset(self->is_border + from, true, (size_t)(to - from));
    }
}

static void map_channels(gem_sifter *self, gem_team team, const gem_streams *streams) {
    for (size_t s = streams->count; s-- > 0;) {
        const gem_span *card = &streams->span[s];
        const uint32_t first = card->first_channel, end = end_of_territory(streams, card);
        if (gem_stream_holder(s, (size_t)team.size) != (size_t)team.rank) {
            flag_around(self, first, end);
            continue;
        }
        memset(self->is_own + first, true, end - first);
        memset(self->stream_of + first, (int)s, gem_record_channels(card->record));
    }
}

gem_status gem_sifter_open(gem_team team, const gem_streams *streams, const gem_reporter *reporter,
                           const gem_options *options, gem_sifter **sifter) {
    gem_sifter *self = *sifter = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    gem_inflow inflow = gem_inflow_of(streams);
    self->reporter = reporter;
    self->channels = inflow.channels;
    inflow.is_border = self->is_border = calloc(self->channels, sizeof *self->is_border);
    self->is_own = calloc(self->channels, sizeof *self->is_own);
    self->stream_of = calloc(self->channels, sizeof *self->stream_of);
    if (!self->is_border || !self->is_own || !self->stream_of)
        return gem_fail_memory();
    map_channels(self, team, streams);
    return gem_driver_open_live(&inflow, reporter->rule, options, reporter->most_slices,
                                &self->driver);
}

void gem_sifter_close(gem_sifter *sifter) {
    if (!sifter)
        return;
    gem_driver_close(sifter->driver);
    free(sifter->is_border);
    free(sifter->is_own);
    free(sifter->stream_of);
    free(sifter);
}

void gem_parcel_free(gem_parcel *parcel) {
    free(parcel->patches.of);
    free(parcel->records);
}

/* The slices of a part come all at once. */
static gem_status take_slices(void *context, uint64_t first, uint64_t slices,
                              const uint32_t *bins) {
    const gem_sifter *self = context;
    (void)first;
    return gem_patches_make(&self->parcel->patches, bins,
                            slices * gem_axes_slice_bins(&self->reporter->rule->axes));
}

/* Gives each of the parcel's streams the number of its leftovers. */
static void count_leftovers(const gem_sifter *self, gem_events leftovers, gem_parcel *parcel) {
    bool is_all_own = true;
    for (size_t i = 0; i < leftovers.count; i++) {
        const uint32_t channel = leftovers.of[i].channel;
        parcel->leftovers.span[self->stream_of[channel]].events++;
        is_all_own &= self->is_own[channel];
    }
    parcel->has_trespassers = !is_all_own;
}

static gem_status write_leftovers(const gem_sifter *self, gem_events leftovers,
                                  gem_parcel *parcel) {
    gem_span *spans = parcel->leftovers.span;
    const gem_record record = gem_streams_record(&parcel->leftovers);
    const size_t bytes = gem_record_bytes(record);
    uint8_t *room = gem_array_with_room(parcel->records, leftovers.count * bytes, &parcel->room, 1);
    if (!room)
        return gem_fail_memory();
    parcel->records = room;
    count_leftovers(self, leftovers, parcel);
    uint8_t *next[GEM_MAX_STREAMS] = {0};
    for (size_t s = 0; s < parcel->leftovers.count; room += gem_span_bytes(&spans[s++]))
        spans[s].records = next[s] = room;
    const uint8_t *stream_of = self->stream_of;
    for (size_t i = 0; i < leftovers.count; i++) {
        const size_t s = stream_of[leftovers.of[i].channel];
        uint8_t *place = next[s];
        next[s] += bytes;
        gem_record_write(record, place, leftovers.of[i], spans[s].first_channel);
    }
    return GEM_OK;
}

/* A back end spends time on every stream, even an empty one. */
static void drop_empty_streams(gem_streams *streams) {
    size_t kept = 0;
    for (size_t s = 0; s < streams->count; s++)
        if (streams->span[s].events)
            streams->span[kept++] = streams->span[s];
    streams->count = kept;
}

gem_status gem_sifter_sift(gem_sifter *sifter, const gem_part *part, gem_parcel *parcel) {
    sifter->parcel = parcel;
    parcel->leftovers = part->events;
    for (size_t s = 0; s < part->events.count; s++)
        parcel->leftovers.span[s].events = 0;
    parcel->patches.count = 0;
    parcel->has_trespassers = false;
    memset(parcel->counters, 0, sizeof parcel->counters);

    gem_part own = *part;
    drop_empty_streams(&own.events);
    if (!own.events.count)
        return GEM_OK;
    const gem_events *leftovers;
    GEM_TRY(gem_reporter_calibrate(sifter->reporter, &own.events));
    GEM_TRY(gem_reporter_drive(sifter->reporter, sifter->driver, &own,
                               &(gem_sink){.take = take_slices, .context = sifter},
                               parcel->counters, &leftovers));
    return write_leftovers(sifter, *leftovers, parcel);
}

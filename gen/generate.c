/* Threads fill blocks side by side. Only the booking of each block's place in the files goes in
 * turn; the writes do not. */
#include "gen/generate.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/error.h"
#include "core/system.h"
#include "gen/block.h"

enum {
    BLOCK_MEMORY = 160 << 20, /* for all threads together */
    BLOCKS_A_ROUND = 4096,
    MAX_EMPTY_BLOCKS = 256 /* two million photons with no event: the detector is blind */
};

typedef struct generator {
    gem_model model;
    const gem_generation *generation;
    const int *descriptors;
    gem_stream_file *files;
    size_t cards;
    uint32_t channels_per_card;
    uint64_t wanted_events, end_time;

    /* Changed only in turn. */
    XXH3_state_t *hashes[GEM_MAX_STREAMS];
    uint64_t events, empty_blocks;
    atomic_bool finished;

    gem_status status;
    char message[GEM_MESSAGE_BYTES];
} generator;

/* A block's records, card after card. They lie in the block's spare buffer. */
typedef struct dealt_block {
    gem_streams streams;
    uint64_t first_event[GEM_MAX_STREAMS]; /* its place in each file */
} dealt_block;

/* Carries this thread's error over to the one that called gem_generate. */
static void stop_with(generator *self, gem_status status) {
#pragma omp critical(generator_failure)
    if (self->status == GEM_OK) {
        self->status = status;
        snprintf(self->message, sizeof self->message, "%s", gem_error_message());
    }
    self->finished = true;
}

static void deal(const generator *self, const gem_block *block, gem_streams *streams) {
    size_t counts[GEM_MAX_STREAMS] = {0};
    uint8_t *next[GEM_MAX_STREAMS], *records = (uint8_t *)block->spare;
    for (size_t i = 0; i < block->count; i++)
        counts[block->events[i].channel / self->channels_per_card]++;
    streams->count = self->cards;
    for (uint32_t card = 0; card < self->cards; card++) {
        streams->span[card] = (gem_span){records, counts[card], card * self->channels_per_card};
        next[card] = records;
        records += counts[card] * GEM_RECORD_BYTES;
    }
    for (size_t i = 0; i < block->count; i++) {
        const uint32_t card = block->events[i].channel / self->channels_per_card;
        gem_record_write(next[card], block->events[i], card * self->channels_per_card);
        next[card] += GEM_RECORD_BYTES;
    }
}

static gem_status book(generator *self, uint64_t number, dealt_block *dealt) {
    gem_streams *streams = &dealt->streams;
    self->empty_blocks = gem_streams_events(streams) ? 0 : self->empty_blocks + 1;
    gem_cut cut;
    gem_cut_at_rank(streams, self->wanted_events - self->events, &cut);
    gem_cut_limit_time(streams, self->end_time, &cut);
    for (size_t card = 0; card < self->cards; card++) {
        gem_span *span = &streams->span[card];
        span->events = cut.before[card];
        dealt->first_event[card] = self->files[card].events.value;
        self->files[card].events.value += span->events;
        self->events += span->events;
        XXH3_64bits_update(self->hashes[card], span->records, span->events * GEM_RECORD_BYTES);
    }

    const uint64_t ticks = self->model.block_ticks, reached = (number + 1) * ticks;
    const bool by_time = self->generation->end_time.given;
    if (self->generation->progress)
        self->generation->progress(by_time ? (double)reached / (double)self->end_time
                                           : (double)self->events / (double)self->wanted_events);
    if (by_time ? reached >= self->end_time : self->events == self->wanted_events)
        self->finished = true;
    else if (reached > UINT64_MAX - 2 * ticks)
        return gem_fail(GEM_INVALID, "time would pass 2^64 ticks; raise source.photon_rate");
    else if (!by_time && self->empty_blocks == MAX_EMPTY_BLOCKS)
        return gem_fail(GEM_INVALID,
                        "no charge reaches detector.threshold, so there are no events");
    return GEM_OK;
}

static gem_status write_block(const generator *self, const dealt_block *dealt) {
    for (size_t card = 0; card < dealt->streams.count; card++) {
        const gem_span *span = &dealt->streams.span[card];
        const size_t bytes = span->events * GEM_RECORD_BYTES;
        for (size_t done = 0; done < bytes;) {
            const off_t offset = (off_t)(dealt->first_event[card] * GEM_RECORD_BYTES + done);
            const ssize_t written =
                pwrite(self->descriptors[card], span->records + done, bytes - done, offset);
            if (written < 0 && errno != EINTR)
                return gem_fail(GEM_FAILED, "cannot write %s: %m", self->files[card].path);
            done += (size_t)GEM_MAX(written, 0);
        }
    }
    return GEM_OK;
}

static void work_through_round(generator *self, uint64_t first) {
    gem_block block = {0};
    dealt_block dealt;
#pragma omp for ordered schedule(dynamic)
    for (uint64_t number = first; number < first + BLOCKS_A_ROUND; number++) {
        if (self->finished)
            continue;
        if (!gem_block_fill(&block, &self->model, number)) {
            stop_with(self, gem_fail_memory());
            continue;
        }
        deal(self, &block, &dealt.streams);
        bool booked = false;
#pragma omp ordered
        if (!self->finished) {
            const gem_status status = book(self, number, &dealt);
            booked = status == GEM_OK;
            if (!booked)
                stop_with(self, status);
        }
        if (booked && write_block(self, &dealt) != GEM_OK)
            stop_with(self, GEM_FAILED);
    }
    gem_block_release(&block);
}

static gem_status run(generator *self, const gem_config *config) {
    GEM_TRY(gem_model_open(config, &self->model));
    const double blocks_that_fit = BLOCK_MEMORY / gem_model_block_bytes(&self->model);
    if (blocks_that_fit < 1)
        return gem_fail(GEM_INVALID, "too many photons within the jitter of one event; lower "
                                     "source.photon_rate or detector.jitter");
    for (size_t card = 0; card < self->cards; card++) {
        self->hashes[card] = XXH3_createState();
        if (!self->hashes[card] || XXH3_64bits_reset(self->hashes[card]) != XXH_OK)
            return gem_fail_memory();
        self->files[card].first_channel = card * self->channels_per_card;
        self->files[card].events = (gem_optional){true, 0};
    }
    self->finished = self->wanted_events == 0 || self->end_time == 0;
    for (uint64_t first = 0; !self->finished; first += BLOCKS_A_ROUND) {
#pragma omp parallel num_threads((int)GEM_MIN(self->generation->threads, blocks_that_fit))
        work_through_round(self, first);
    }
    if (self->status != GEM_OK)
        return gem_fail(self->status, "%s", self->message);
    for (size_t card = 0; card < self->cards; card++)
        self->files[card].xxh3 = (gem_optional){true, XXH3_64bits_digest(self->hashes[card])};
    return GEM_OK;
}

gem_status gem_generate_count_cards(const gem_config *config, size_t *cards) {
    const uint64_t channels = config->detector.channels.value;
    const uint64_t per_card = config->detector.channels_per_card;
    *cards = (channels + per_card - 1) / per_card;
    if (*cards > GEM_MAX_STREAMS)
        return gem_fail(GEM_INVALID,
                        "%" PRIu64 " channels make %zu cards, and %d is the limit; raise "
                        "detector.channels_per_card",
                        channels, *cards, GEM_MAX_STREAMS);
    return GEM_OK;
}

gem_status gem_generate(const gem_config *config, const gem_generation *generation,
                        const int *descriptors, gem_stream_file *files) {
    const gem_optional end_time = generation->end_time;
    generator self = {.generation = generation,
                      .descriptors = descriptors,
                      .files = files,
                      .channels_per_card = (uint32_t)config->detector.channels_per_card,
                      .wanted_events = end_time.given ? UINT64_MAX : config->source.events,
                      .end_time = end_time.given ? end_time.value : UINT64_MAX};
    GEM_TRY(gem_generate_count_cards(config, &self.cards));
    const gem_status status = run(&self, config);
    for (size_t card = 0; card < self.cards; card++)
        XXH3_freeState(self.hashes[card]);
    gem_model_close(&self.model);
    return status;
}

static gem_status generate_and_map(const gem_config *config, unsigned threads, size_t cards,
                                   int *descriptors, gem_data *data) {
    gem_stream_file files[GEM_MAX_STREAMS];
    for (size_t card = 0; card < cards; card++) {
        files[card] = (gem_stream_file){.path = "a generated stream"};
        descriptors[card] = memfd_create("gemsxr", MFD_CLOEXEC);
        if (descriptors[card] < 0)
            return gem_fail(GEM_FAILED, "cannot create a stream in memory: %m");
    }
    GEM_TRY(gem_generate(config, &(gem_generation){.threads = threads}, descriptors, files));
    for (size_t card = 0; card < cards; card++)
        GEM_TRY(gem_data_map(data, descriptors[card], &files[card], 0));
    return GEM_OK;
}

gem_status gem_generate_data(const gem_settings *settings, unsigned threads, gem_data **data) {
    gem_config config;
    size_t cards;
    *data = NULL;
    GEM_TRY(gem_settings_resolve(settings, &config));
    GEM_TRY(gem_generate_count_cards(&config, &cards));
    if (config.source.events > gem_host_memory_available() / GEM_RECORD_BYTES)
        return gem_fail(GEM_INVALID, "%s of events do not fit in memory; lower source.events",
                        gem_format_bytes((double)config.source.events * GEM_RECORD_BYTES).text);
    GEM_TRY(gem_data_new(data));
    (*data)->settings = *settings;
    int descriptors[GEM_MAX_STREAMS];
    memset(descriptors, -1, sizeof descriptors);
    const gem_status status = generate_and_map(&config, threads, cards, descriptors, *data);
    for (size_t card = 0; card < cards && descriptors[card] >= 0; card++)
        close(descriptors[card]);
    if (status != GEM_OK) {
        gem_data_free(*data);
        *data = NULL;
    }
    return status;
}

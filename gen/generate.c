/* Threads fill blocks side by side. Each block is then booked, which gives it its place in the
 * files. Only the booking goes in turn; the writes run side by side again. */
#include "gen/generate.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/pool.h"
#include "base/wait.h"
#include "core/edge.h"

enum { MOST_UNSEEN = 1 << 21 }; /* photons in a row with no event: the detector is blind */

typedef struct generator {
    gem_model model;
    const gem_generation *generation;
    FILE *const *streams;
    gem_stream_file *files;
    size_t cards;
    uint32_t channels_per_card;
    uint8_t *card_of; /* for each channel; looking it up is faster than dividing */
    uint64_t wanted_events, start, end_time, dead_time;

    /* These are changed only while booking, by one thread at a time. */
    XXH3_state_t *hashes[GEM_MAX_STREAMS];
    uint64_t events, unseen;
    uint64_t *live_from; /* for each channel, with a dead time */
    gem_truth_writer truth;

    atomic_bool finished;
    atomic_size_t next_block;
    gem_turns booking;
} generator;

/* A block's records, dealt out to the cards, one card after another. They lie in the block's spare
 * array. */
typedef struct dealt_block {
    gem_streams streams;
    uint64_t first_event[GEM_MAX_STREAMS]; /* its place in each file */
} dealt_block;

/* An event that comes while its channel is dead is lost, and does not prolong the dead time. */
static void apply_dead_time(generator *self, gem_block *block) {
    size_t kept = 0;
    for (const gem_tagged_event *event = block->events; event < block->events + block->count;
         event++)
        if (event->time >= self->live_from[event->channel]) {
            self->live_from[event->channel] = event->time + self->dead_time;
            block->events[kept++] = *event;
        }
    block->count = kept;
}

static void deal(const generator *self, const gem_block *block, gem_streams *streams) {
    /* Without these copies, the compiler loads each again after every record that is stored. */
    const gem_tagged_event *const events = block->events, *const end = events + block->count;
    const uint32_t per_card = self->channels_per_card;
    const gem_record record = self->model.record;
    const uint64_t start = self->start;
    const uint8_t *card_of = self->card_of;
    size_t counts[GEM_MAX_STREAMS] = {0};
    for (const gem_tagged_event *event = events; event < end; event++)
        counts[card_of[event->channel]]++;
    uint8_t *next[GEM_MAX_STREAMS], *records = (uint8_t *)block->spare;
    streams->count = self->cards;
    for (uint32_t card = 0; card < self->cards; card++) {
        streams->span[card] = (gem_span){records, counts[card], card * per_card, record};
        next[card] = records;
        records += gem_span_bytes(&streams->span[card]);
    }
    for (const gem_tagged_event *tagged = events; tagged < end; tagged++) {
        gem_event event = gem_untagged(*tagged);
        const uint32_t card = card_of[event.channel];
        uint8_t *bytes = next[card];
        next[card] += gem_record_bytes(record);
        event.time += start;
        gem_record_write(record, bytes, event, card * per_card);
    }
}

static gem_status refuse_late(void) {
    return gem_fail(GEM_INVALID,
                    "time would pass 2^64 ticks; raise source.photon_rate, or lower source.start");
}

/* Says whether the set is complete after the block that ends at this tick, or never will be. */
static gem_status check_end(generator *self, uint64_t reached) {
    const bool by_time = self->generation->end_time.given;
    if (self->generation->progress)
        self->generation->progress(by_time ? (double)reached / (double)self->end_time
                                           : (double)self->events / (double)self->wanted_events);
    const bool has_ended =
        !gem_model_goes_on(&self->model, reached - self->model.detector.max_delay);
    if (by_time ? reached >= self->end_time || has_ended : self->events == self->wanted_events)
        self->finished = true;
    else if (reached > UINT64_MAX - 2 * self->model.block_ticks - self->start)
        return refuse_late();
    else if (has_ended)
        return gem_fail(GEM_INVALID,
                        "the source ends after %" PRIu64
                        " events; ask for fewer, or for a --duration",
                        self->events);
    else if (!by_time && self->unseen >= MOST_UNSEEN)
        return gem_fail(GEM_INVALID,
                        "no charge reaches detector.threshold, so there are no events");
    return GEM_OK;
}

/* The tick before which photons can be written to the truth. While the set goes on, later ones may
 * still get events in the next block. Once it is finished, later ones are not part of it. */
static uint64_t truth_until(const generator *self, uint64_t reached, const gem_streams *kept) {
    if (!self->finished)
        return reached - self->model.detector.max_delay;
    return self->generation->end_time.given ? self->end_time
                                            : gem_streams_latest(kept) - self->start + 1;
}

static gem_status book(generator *self, uint64_t number, gem_block *block, dealt_block *dealt) {
    gem_streams *streams = &dealt->streams;
    const uint64_t reached = (number + 1) * self->model.block_ticks;
    self->unseen = block->count ? 0 : self->unseen + block->drawn;
    if (self->dead_time) {
        apply_dead_time(self, block);
        deal(self, block, streams);
    }
    gem_edge edge;
    gem_edge_at_rank(streams, self->wanted_events - self->events, &edge);
    gem_edge_limit_time(streams, self->start + self->end_time, &edge);
    for (size_t card = 0; card < self->cards; card++) {
        gem_span *span = &streams->span[card];
        span->events = edge.before[card];
        dealt->first_event[card] = self->files[card].events.value;
        self->files[card].events.value += span->events;
        self->events += span->events;
        XXH3_64bits_update(self->hashes[card], span->records, gem_span_bytes(span));
    }
    GEM_TRY(check_end(self, reached));
    return self->truth.files ? gem_truth_writer_add(&self->truth, block, streams,
                                                    truth_until(self, reached, streams))
                             : GEM_OK;
}

static gem_status write_block(const generator *self, const dealt_block *dealt) {
    for (size_t card = 0; card < dealt->streams.count; card++) {
        const gem_span *span = &dealt->streams.span[card];
        GEM_TRY(gem_write_at(fileno(self->streams[card]), self->files[card].path, span->records,
                             gem_span_bytes(span),
                             dealt->first_event[card] * gem_record_bytes(span->record)));
    }
    return GEM_OK;
}

/* A block takes its turn even if it is not needed any more, since later ones wait for that. */
static gem_status make_block(generator *self, size_t number, gem_block *block) {
    dealt_block dealt = {0};
    const bool is_filled = gem_block_fill(block, &self->model, number);
    if (is_filled && !self->dead_time) /* otherwise book() applies that in turn, and then deals */
        deal(self, block, &dealt.streams);
    gem_turns_await(&self->booking, number);
    const bool is_needed = !self->finished;
    const gem_status status = !is_needed  ? GEM_OK
                              : is_filled ? book(self, number, block, &dealt)
                                          : gem_fail_memory();
    if (status != GEM_OK)
        self->finished = true;
    gem_turns_pass(&self->booking);
    return is_needed && status == GEM_OK ? write_block(self, &dealt) : status;
}

static gem_status make_blocks(void *context, size_t index, unsigned worker) {
    generator *self = context;
    gem_block block = {0};
    gem_status status = GEM_OK;
    (void)index, (void)worker;
    while (status == GEM_OK && !self->finished)
        status = make_block(self, self->next_block++, &block);
    self->finished = true;
    gem_block_release(&block);
    return status;
}

static gem_status run(generator *self, const gem_config *config) {
    GEM_TRY(gem_model_open(config, self->truth.files != NULL, &self->model));
    if (self->start > UINT64_MAX - 2 * self->model.block_ticks ||
        self->end_time > UINT64_MAX - self->start)
        return refuse_late();
    if (self->dead_time &&
        !(self->live_from = calloc(self->model.detector.strips, sizeof *self->live_from)))
        return gem_fail_memory();
    if (!(self->card_of = malloc(self->model.detector.strips)))
        return gem_fail_memory();
    for (uint32_t channel = 0; channel < self->model.detector.strips; channel++)
        self->card_of[channel] = (uint8_t)(channel / self->channels_per_card);
    if (self->truth.files)
        GEM_TRY(gem_truth_writer_open(&self->truth));
    double blocks_that_fit;
    GEM_TRY(gem_model_count_fitting(&self->model, &blocks_that_fit));
    for (size_t card = 0; card < self->cards; card++) {
        self->hashes[card] = XXH3_createState();
        if (!self->hashes[card] || XXH3_64bits_reset(self->hashes[card]) != XXH_OK)
            return gem_fail_memory();
        self->files[card].first_channel = card * self->channels_per_card;
        self->files[card].events = (gem_optional){true, 0};
    }
    self->finished = self->wanted_events == 0 || self->end_time == 0;
    const size_t threads = (size_t)GEM_MIN(self->generation->threads, blocks_that_fit);
    GEM_TRY(gem_pool_start(threads));
    GEM_TRY(gem_pool_run(threads, threads, make_blocks, self));
    for (size_t card = 0; card < self->cards; card++)
        self->files[card].xxh3 = (gem_optional){true, XXH3_64bits_digest(self->hashes[card])};
    return self->truth.files ? gem_truth_writer_finish(&self->truth) : GEM_OK;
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
                        FILE *const *streams, gem_stream_file *files) {
    const gem_optional end_time = generation->end_time;
    generator self = {.generation = generation,
                      .streams = streams,
                      .files = files,
                      .channels_per_card = (uint32_t)config->detector.channels_per_card,
                      .wanted_events = end_time.given ? UINT64_MAX : config->source.events,
                      .start = config->source.start,
                      .end_time =
                          end_time.given ? end_time.value : UINT64_MAX - config->source.start,
                      .dead_time = config->detector.dead_time};
    GEM_TRY(gem_generate_count_cards(config, &self.cards));
    self.truth = (gem_truth_writer){.files = generation->truth,
                                    .model = &self.model,
                                    .cards = self.cards,
                                    .channels_per_card = self.channels_per_card,
                                    .start = self.start};
    const gem_status status = run(&self, config);
    gem_truth_writer_close(&self.truth);
    free(self.card_of);
    free(self.live_from);
    for (size_t card = 0; card < self.cards; card++)
        XXH3_freeState(self.hashes[card]);
    gem_model_close(&self.model);
    return status;
}

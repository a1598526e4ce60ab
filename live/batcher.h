/* Divides streams into batches, all streams at the same times, and tells when each batch is due. */
#ifndef GEM_LIVE_BATCHER_H
#define GEM_LIVE_BATCHER_H

#include "core/edge.h"

/* With neither a speed nor a bit rate, every batch is due at once. */
typedef struct gem_pace {
    double speed;           /* 1 is real time */
    double bits_per_second; /* of records, on all cards together */
    size_t batch_bytes;     /* the most of one card in a batch; 0 chooses by the number of cards */
    uint64_t interval_ns;   /* the longest that a paced batch may take to fill; 0 for no limit */
} gem_pace;

static inline size_t gem_pace_batch_bytes(const gem_pace *pace, size_t cards) {
    return pace->batch_bytes ? pace->batch_bytes : 16 * GEM_MIB / GEM_MAX(cards, 16);
}

typedef struct gem_batcher {
    gem_streams rest;
    gem_pace pace;
    double clock_hz;
    size_t batch_events;
    uint64_t earliest, latest;
    uint64_t events; /* in the batches so far */

    /* Of the last batch: */
    uint64_t clock;  /* never past the latest event, so that it completes no slice beyond that */
    uint64_t due_ns; /* from the start */
    bool is_last;
} gem_batcher;

/* The streams must be in time order. */
void gem_batcher_start(gem_batcher *batcher, const gem_streams *streams, double clock_hz,
                       const gem_pace *pace);

/* Returns false after the last batch. There is at least one, and any may be empty. */
bool gem_batcher_next(gem_batcher *batcher, gem_streams *batch);

#endif

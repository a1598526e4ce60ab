/* A tree of losers, which merges streams with no branch to mispredict. An entry holds the time of a
 * stream's next event, counted from the tile's start, in its high bits, and the stream's number in
 * its low bits. */
#ifndef GEM_KERNELS_CPU_TOURNAMENT_H
#define GEM_KERNELS_CPU_TOURNAMENT_H

#include "core/streams.h"

typedef struct tournament {
    size_t leaves;
    uint64_t start, losers[GEM_MAX_STREAMS];
    uint64_t waiting[GEM_MAX_STREAMS]; /* each stream's next entry, made early to hide its load */
} tournament;

enum { STREAM_BITS = 8 };
#define OUT_OF_REACH (UINT64_MAX >> STREAM_BITS)

GEM_INLINE uint64_t entry_of(const tournament *tree, const gem_span *span, size_t s, size_t index) {
    const uint64_t elapsed =
        index < span->events ? gem_span_time(span, index) - tree->start : OUT_OF_REACH;
    return GEM_MIN(elapsed, OUT_OF_REACH) << STREAM_BITS | s;
}

/* Returns the winner, which is the earliest entry. So does replace_winner. */
static uint64_t start_tournament(tournament *tree, const gem_streams *streams, uint64_t start) {
    uint64_t winners[2 * GEM_MAX_STREAMS] = {0};
    tree->start = start;
    for (tree->leaves = 1; tree->leaves < streams->count;)
        tree->leaves *= 2;
    memset(winners + tree->leaves, 0xFF, tree->leaves * sizeof *winners);
    for (size_t s = 0; s < streams->count; s++) {
        winners[tree->leaves + s] = entry_of(tree, &streams->span[s], s, 0);
        tree->waiting[s] = entry_of(tree, &streams->span[s], s, 1);
    }
    for (size_t node = tree->leaves - 1; node > 0; node--) {
        winners[node] = GEM_MIN(winners[2 * node], winners[2 * node + 1]);
        tree->losers[node] = GEM_MAX(winners[2 * node], winners[2 * node + 1]);
    }
    return winners[1];
}

GEM_INLINE uint64_t replace_winner(tournament *tree, size_t s, uint64_t after_next) {
    uint64_t entry = tree->waiting[s];
    tree->waiting[s] = after_next;
    size_t node = tree->leaves + s;
    for (size_t width = tree->leaves; width > 1; width /= 2) {
        node /= 2;
        const uint64_t other = tree->losers[node];
        tree->losers[node] = GEM_MAX(entry, other);
        entry = GEM_MIN(entry, other);
    }
    return entry;
}

#endif

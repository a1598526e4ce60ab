#include "core/match_block.h"

#include <string.h>

#include "base/error.h"

/* What is counted for the clusters of one slice, or of one side of the time axis. */
typedef struct tally {
    size_t end; /* of those clusters */
    uint64_t row;
    uint32_t *slice; /* NULL off the axis */
    bool is_shared;
    gem_counters counters;
    /* Few bins are in the cache, so they are fetched a while before they are counted. */
    uint32_t *waiting[128];
} tally;

static void begin_tally(tally *self, const gem_strip_cluster *clusters, size_t begin, size_t end,
                        const gem_match_target *target) {
    const gem_axes *axes = &target->rule->axes;
    const uint64_t time = clusters[begin].time;
    self->is_shared = target->is_shared;
    self->row = gem_axes_nearest_slice(axes, time);
    const gem_u128 row_end = gem_axes_slice_start(axes, self->row + 1);
    const bool is_early = time < axes->time_start, is_late = time >= row_end;
    self->end =
        is_late ? end : gem_strips_before(clusters, end, is_early ? axes->time_start : row_end);
    self->slice = is_early || is_late ? NULL : target->bins + self->row * gem_axes_slice_bins(axes);
    memset(self->counters, 0, sizeof self->counters);
}

static void count_waiting(const tally *self, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (self->is_shared)
            __atomic_fetch_add(self->waiting[i], 1, __ATOMIC_RELAXED);
        else
            ++*self->waiting[i];
}

GEM_INLINE void add_photon(tally *self, const gem_axes *axes, uint64_t position, uint32_t charge) {
    const uint32_t level = (charge - axes->charge_min) / axes->charge_width;
    if (!self->slice || charge < axes->charge_min || level >= axes->charge_bins) {
        self->counters[GEM_OUT_OF_RANGE]++;
        return;
    }
    const size_t place = self->counters[GEM_ACCEPTED]++ % GEM_COUNT(self->waiting);
    self->waiting[place] = self->slice + position * axes->charge_bins + level;
    __builtin_prefetch(self->waiting[place], 1);
    if (place + 1 == GEM_COUNT(self->waiting))
        count_waiting(self, GEM_COUNT(self->waiting));
}

static void end_tally(const tally *self, const gem_match_target *target) {
    count_waiting(self, self->counters[GEM_ACCEPTED] % GEM_COUNT(self->waiting));
    gem_counters_add(target->counters, self->counters);
    for (int c = GEM_ACCEPTED; target->by_slice && c < GEM_COUNTERS; c++)
        __atomic_fetch_add(&target->by_slice[self->row][c], self->counters[c], __ATOMIC_RELAXED);
}

/* Takes one plane's entrants up to the tally's end, and returns the next. */
static const gem_entrant *count_strays(tally *self, const gem_entrant *next) {
    uint64_t unmatched = 0, ambiguous = 0;
    for (; next->index < self->end; next++) {
        unmatched += !next->candidates;
        ambiguous += (next->candidates > 0) & !next->is_in_photon;
    }
    self->counters[GEM_UNMATCHED] += unmatched;
    self->counters[GEM_AMBIGUOUS] += ambiguous;
    return next;
}

static void count_matched(const gem_match *match, const gem_strip_cluster *clusters, size_t begin,
                          size_t end, const gem_match_target *target) {
    const gem_rule rule = *target->rule;
    const gem_entrant *next[GEM_COUNT(match->planes)];
    for (size_t plane = 0; plane < GEM_COUNT(next); plane++)
        for (next[plane] = match->planes[plane]; next[plane]->index < begin;)
            next[plane]++;
    for (tally own; begin < end; begin = own.end) {
        begin_tally(&own, clusters, begin, end, target);
        for (const gem_entrant *x = next[0]; x->index < own.end; x++)
            if (x->is_in_photon)
                add_photon(&own, &rule.axes, gem_match_position(match, &rule, x),
                           gem_match_charge(match, &rule, x));
        for (size_t plane = 0; plane < GEM_COUNT(next); plane++)
            next[plane] = count_strays(&own, next[plane]);
        end_tally(&own, target);
    }
}

gem_status gem_match_block(gem_match *match, const gem_strip_cluster *clusters, size_t count,
                           gem_u128 from, gem_u128 until, const gem_match_target *target) {
    GEM_TRY(gem_match_clusters(match, target->rule, clusters, count));
    count_matched(match, clusters, gem_strips_before(clusters, count, from),
                  gem_strips_before(clusters, count, until), target);
    return GEM_OK;
}

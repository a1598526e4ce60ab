/* Most photons are alone: they have one cluster on each plane, and no other is near in time. Those
 * are counted at once, and only the crowded rest is searched (core/match.h). */
#include "core/match_block.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* What is counted for the clusters of one slice, or of one side of the time axis. */
typedef struct tally {
    size_t end; /* of those clusters */
    uint64_t row;
    uint32_t *slice; /* NULL off the axis */
    gem_counters counters;
    /* Few bins are in the cache, so they are fetched a while before they are counted. */
    uint32_t *waiting[128];
} tally;

static void begin_tally(tally *self, const gem_strip_cluster *clusters, size_t begin, size_t end,
                        const gem_match_target *target) {
    const gem_axes *axes = &target->rule->axes;
    const uint64_t time = clusters[begin].time;
    self->row = gem_axes_nearest_slice(axes, time);
    const gem_u128 row_end = gem_axes_slice_start(axes, self->row + 1);
    const bool is_early = time < axes->time_start, is_late = time >= row_end;
    self->end =
        is_late ? end : gem_strips_before(clusters, end, is_early ? axes->time_start : row_end);
    self->slice = is_early || is_late ? NULL : target->bins + self->row * gem_axes_slice_bins(axes);
    memset(self->counters, 0, sizeof self->counters);
}

static void count_waiting(const tally *self, size_t count) {
    const bool are_shared = omp_get_num_threads() > 1;
    for (size_t i = 0; i < count; i++)
        if (are_shared)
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

/* ---- Lone photons ---- */

/* Adds the photon of these clusters, of which there are as many as planes, if they make one. */
GEM_INLINE bool try_alone(tally *self, const gem_rule *rule, const gem_strip_cluster *group,
                          uint32_t planes) {
    /* If the planes are all there, their numbers tell the place of each. */
    const uint32_t first = group[0].plane, second = group[1].plane, last = group[planes - 1].plane;
    if ((1u << first | 1u << second | 1u << last) != (1u << planes) - 1 ||
        (group[planes - 1].time - group->time) >> 32)
        return false;
    const gem_matching *matching = &rule->matching;
    const size_t at_y = planes > 2 ? second % 2 + 2 * (last % 2) : second,
                 at_u = planes > 2 ? second / 2 + 2 * (last / 2) : at_y;
    const gem_strip_cluster *x = group + (planes > 2 ? 3 - at_y - at_u : first), *y = group + at_y,
                            *u = group + at_u;
    const int64_t to_y = (int64_t)(y->time - x->time) + matching->delays[1] - matching->delays[0],
                  to_u = (int64_t)(u->time - x->time) + matching->delays[planes - 1] -
                         matching->delays[0];
    const int64_t earliest = GEM_MIN(GEM_MIN(to_y, to_u), 0),
                  latest = GEM_MAX(GEM_MAX(to_y, to_u), 0);
    const uint32_t qx = x->charge, qy = y->charge, qu = u->charge;
    if (latest - earliest > matching->max_gap ||
        !gem_matching_charges_agree(matching, GEM_MIN(GEM_MIN(qx, qy), qu),
                                    GEM_MAX(GEM_MAX(qx, qy), qu)) ||
        (planes > 2 &&
         !gem_matching_strips_agree(matching, x->sixteenths, y->sixteenths, u->sixteenths)))
        return false;
    add_photon(self, &rule->axes, (uint64_t)y->bin * rule->axes.x_bins + x->bin,
               qx + qy + (planes > 2 ? qu : 0));
    return true;
}

/* Takes the tally's clusters from `begin` on. Copies the crowded to `to`, and returns their end. */
GEM_INLINE gem_strip_cluster *count_alone(tally *self, gem_rule rule,
                                          const gem_strip_cluster *clusters, size_t begin,
                                          gem_strip_cluster *to, uint32_t planes) {
    const uint64_t apart = gem_matching_reach(&rule.matching, planes) - rule.matching.max_gap;
    const gem_strip_cluster *next = clusters + begin, *end = clusters + self->end;
    /* The first and the last are taken to be crowded, which spares looking beyond them. */
    for (*to++ = *next++; end - next > planes;)
        if ((next->time - next[-1].time > apart) &
                (next[planes].time - next[planes - 1].time > apart) &&
            try_alone(self, &rule, next, planes))
            next += planes;
        else
            *to++ = *next++;
    while (next < end)
        *to++ = *next++;
    return to;
}

static gem_status set_crowded_aside(gem_strips *crowded, const gem_strip_cluster *clusters,
                                    size_t count, size_t begin, size_t end,
                                    const gem_match_target *target) {
    crowded->count = 0;
    gem_strip_cluster *to = gem_strips_extend(crowded, count);
    if (!to)
        return gem_fail_memory();
    to = mempcpy(to, clusters, begin * sizeof *to);
    for (tally own; begin < end; begin = own.end) {
        begin_tally(&own, clusters, begin, end, target);
        to = target->rule->readout.layout == GEM_XYU
                 ? count_alone(&own, *target->rule, clusters, begin, to, 3)
                 : count_alone(&own, *target->rule, clusters, begin, to, 2);
        end_tally(&own, target);
    }
    to = mempcpy(to, clusters + end, (count - end) * sizeof *to);
    crowded->count = (size_t)(to - crowded->of);
    return GEM_OK;
}

/* ---- The crowded rest ---- */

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

static void count_crowded(const gem_match *match, const gem_strip_cluster *clusters, size_t begin,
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

gem_status gem_match_block_count(gem_match_block *block, const gem_strip_cluster *clusters,
                                 size_t count, gem_u128 from, gem_u128 until,
                                 const gem_match_target *target) {
    gem_strips *crowded = &block->crowded;
    GEM_TRY(set_crowded_aside(crowded, clusters, count, gem_strips_before(clusters, count, from),
                              gem_strips_before(clusters, count, until), target));
    GEM_TRY(gem_match_clusters(&block->match, target->rule, crowded->of, crowded->count));
    count_crowded(&block->match, crowded->of, gem_strips_before(crowded->of, crowded->count, from),
                  gem_strips_before(crowded->of, crowded->count, until), target);
    return GEM_OK;
}

void gem_match_block_release(gem_match_block *block) {
    free(block->crowded.of);
    free(block->match.memory);
}

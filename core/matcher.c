/* Time is cut into blocks that fit the cache, and threads take them in turn. Each block is matched
 * together with a margin on both sides, whose outcomes are left to its neighbours. */
#include "core/matcher.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "core/match.h"

enum { BLOCK_CLUSTERS = 2048, LEAST_REACHES = 4 /* in a block, so that margins stay cheap */ };

/* Clusters in time order. */
typedef struct run {
    const gem_strip_cluster *of;
    size_t count;
} run;

typedef struct worker {
    _Alignas(64) gem_match match;
    gem_strips gathered;
} worker;

struct gem_matcher {
    gem_strips list, spare;
    gem_u128 decided; /* all clusters before this tick are counted */
    run *runs;
    size_t run_count, run_room;
    uint64_t *starts; /* of the blocks */
    size_t blocks, start_room;
    unsigned threads;
    worker *workers;
};

static run run_between(run whole, gem_u128 from, gem_u128 until) {
    if (!whole.count || whole.of[0].time >= until || whole.of[whole.count - 1].time < from)
        return (run){NULL, 0};
    const size_t first = gem_strips_before(whole.of, whole.count, from);
    return (run){whole.of + first, gem_strips_before(whole.of + first, whole.count - first, until)};
}

static gem_status copy_between(const gem_matcher *self, gem_u128 from, gem_u128 until,
                               gem_strips *copy) {
    copy->count = 0;
    for (size_t r = 0; r < self->run_count; r++) {
        const run part = run_between(self->runs[r], from, until);
        gem_strips_add(copy, part.of, part.count);
    }
    return gem_strips_sort(copy);
}

/* Mostly a single run has all the clusters of these ticks, and they can stay where they are. */
static gem_status gather(const gem_matcher *self, gem_u128 from, gem_u128 until, gem_strips *copy,
                         run *all) {
    size_t parts = 0;
    *all = (run){NULL, 0};
    for (size_t r = 0; r < self->run_count; r++) {
        const run part = run_between(self->runs[r], from, until);
        parts += part.count > 0;
        *all = part.count ? part : *all;
    }
    if (parts < 2)
        return GEM_OK;
    GEM_TRY(copy_between(self, from, until, copy));
    *all = (run){copy->of, copy->count};
    return GEM_OK;
}

static int by_value(const void *left, const void *right) {
    const uint64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static gem_status divide_into_blocks(gem_matcher *self, gem_u128 until, uint64_t reach) {
    size_t count = 0;
    self->blocks = 0;
    for (size_t r = 0; r < self->run_count; r++) {
        const run due = run_between(self->runs[r], self->decided, until);
        uint64_t *starts = gem_array_with_room(self->starts, count + due.count / BLOCK_CLUSTERS + 1,
                                               &self->start_room, sizeof *starts);
        if (!starts)
            return gem_fail_memory();
        self->starts = starts;
        for (size_t i = 0; i < due.count; i += BLOCK_CLUSTERS)
            starts[count++] = due.of[i].time;
    }
    qsort(self->starts, count, sizeof *self->starts, by_value);
    for (size_t i = 0; i < count; i++)
        if (!i || self->starts[i] - self->starts[self->blocks - 1] > LEAST_REACHES * reach)
            self->starts[self->blocks++] = self->starts[i];
    return GEM_OK;
}

/* A block that has been matched, and how far each of its planes has been counted. */
typedef struct block {
    const gem_match *match;
    const gem_strip_cluster *clusters;
    const gem_entrant *next[GEM_MOST_PLANES + 1];
    bool shares_bins;
} block;

static void count_bins(uint32_t *bins, const uint64_t *which, size_t count, bool are_shared) {
    for (size_t i = 0; i < count; i++)
        if (are_shared)
            __atomic_fetch_add(&bins[which[i]], 1, __ATOMIC_RELAXED);
        else
            bins[which[i]]++;
}

/* The bins are fetched a group ahead of their counts, since few of them are in the cache. */
static void count_photons(const block *self, size_t end, const gem_match_target *target,
                          uint64_t *counters) {
    const gem_rule rule = *target->rule;
    uint64_t bins[64], photons = 0, accepted = 0;
    size_t waiting = 0;
    for (const gem_entrant *x = self->next[0]; x->index < end; x++) {
        if (x->outcome != GEM_ACCEPTED)
            continue;
        photons++;
        if (gem_match_place(self->match, &rule, self->clusters, x, &bins[waiting]) != GEM_INSIDE)
            continue;
        accepted++;
        __builtin_prefetch(target->bins + bins[waiting], 1);
        if (++waiting == GEM_COUNT(bins)) {
            count_bins(target->bins, bins, waiting, self->shares_bins);
            waiting = 0;
        }
    }
    count_bins(target->bins, bins, waiting, self->shares_bins);
    counters[GEM_ACCEPTED] += accepted;
    counters[GEM_OUT_OF_RANGE] += photons - accepted;
}

/* Moves on to the cluster `end`, and counts those on the way that are in no photon. */
static void count_strays(block *self, size_t end, uint64_t *counters) {
    uint64_t unmatched = 0, ambiguous = 0;
    for (size_t plane = 0; plane < GEM_COUNT(self->next); plane++) {
        const gem_entrant *own = self->next[plane];
        for (; own->index < end; own++) {
            unmatched += own->outcome == GEM_UNMATCHED;
            ambiguous += own->outcome == GEM_AMBIGUOUS;
        }
        self->next[plane] = own;
    }
    counters[GEM_UNMATCHED] += unmatched;
    counters[GEM_AMBIGUOUS] += ambiguous;
}

/* Counts the clusters from index `begin` to `end`; a slice at a time, if each has its counters. */
static void count_block(block *self, size_t begin, size_t end, const gem_match_target *target,
                        uint64_t *counters) {
    const gem_axes *axes = &target->rule->axes;
    count_strays(self, begin, (gem_counters){0});
    while (begin < end) {
        const uint64_t slice = gem_axes_nearest_slice(axes, self->clusters[begin].time);
        const bool has_more_rows = target->by_slice && slice + 1 < axes->time_bins;
        begin = has_more_rows
                    ? gem_strips_before(self->clusters, end, gem_axes_slice_start(axes, slice + 1))
                    : end;
        gem_counters own = {0};
        count_photons(self, begin, target, own);
        count_strays(self, begin, own);
        gem_counters_add(counters, own);
        for (int c = GEM_ACCEPTED; target->by_slice && c < GEM_COUNTERS; c++)
            __atomic_fetch_add(&target->by_slice[slice][c], own[c], __ATOMIC_RELAXED);
    }
}

static gem_status decide_block(const gem_matcher *self, gem_u128 from, gem_u128 until,
                               const gem_match_target *target, uint64_t *counters) {
    worker *own = &self->workers[omp_get_thread_num()];
    const uint32_t reach = gem_rule_match_reach(target->rule);
    run all;
    GEM_TRY(gather(self, from - GEM_MIN(from, reach), until + reach, &own->gathered, &all));
    GEM_TRY(gem_match_clusters(&own->match, target->rule, all.of, all.count));
    block matched = {&own->match, all.of, .shares_bins = omp_get_num_threads() > 1};
    for (size_t plane = 0; plane < GEM_COUNT(matched.next); plane++)
        matched.next[plane] = own->match.planes[plane];
    count_block(&matched, gem_strips_before(all.of, all.count, from),
                gem_strips_before(all.of, all.count, until), target, counters);
    return GEM_OK;
}

/* Nothing but memory can fail. */
static gem_status decide_blocks(const gem_matcher *self, gem_u128 until,
                                const gem_match_target *target) {
    enum { FEW_BLOCKS = 4 }; /* are not worth waking the threads for */
    uint64_t *counters = target->counters;
    bool has_failed = false;
#pragma omp parallel for num_threads(self->threads) if (self->blocks > FEW_BLOCKS)                 \
    schedule(dynamic, 2) reduction(|| : has_failed) reduction(+ : counters[ : GEM_COUNTERS])
    for (size_t b = 0; b < self->blocks; b++)
        has_failed |=
            decide_block(self, self->starts[b], b + 1 < self->blocks ? self->starts[b + 1] : until,
                         target, counters) != GEM_OK;
    return has_failed ? gem_fail_memory() : GEM_OK;
}

gem_status gem_matcher_decide(gem_matcher *matcher, gem_u128 until,
                              const gem_match_target *target) {
    const uint32_t reach = gem_rule_match_reach(target->rule);
    until = GEM_MAX(until, matcher->decided);
    GEM_TRY(gem_strips_sort(&matcher->list));
    GEM_TRY(gem_matcher_lend(matcher, matcher->list.of, matcher->list.count));
    GEM_TRY(divide_into_blocks(matcher, until, reach));
    GEM_TRY(decide_blocks(matcher, until, target));
    matcher->decided = until;

    GEM_TRY(
        copy_between(matcher, until - GEM_MIN(until, reach), GEM_AFTER_ALL_TICKS, &matcher->spare));
    const gem_strips used = matcher->list;
    matcher->list = matcher->spare;
    matcher->spare = used;
    matcher->run_count = 0;
    return GEM_OK;
}

gem_status gem_matcher_lend(gem_matcher *matcher, const gem_strip_cluster *clusters, size_t count) {
    run *runs = gem_array_with_room(matcher->runs, matcher->run_count + 1, &matcher->run_room,
                                    sizeof *runs);
    if (!runs)
        return gem_fail_memory();
    matcher->runs = runs;
    runs[matcher->run_count++] = (run){clusters, count};
    return GEM_OK;
}

gem_strips *gem_matcher_list(gem_matcher *matcher) {
    return &matcher->list;
}

bool gem_matcher_holds(const gem_matcher *matcher, uint64_t *time) {
    const run due = run_between((run){matcher->list.of, matcher->list.count}, matcher->decided,
                                GEM_AFTER_ALL_TICKS);
    *time = due.count ? due.of->time : UINT64_MAX;
    return due.count;
}

void gem_matcher_begin(gem_matcher *matcher) {
    matcher->list.count = matcher->run_count = 0;
    matcher->list.lacks_memory = false;
    matcher->decided = 0;
}

gem_status gem_matcher_open(unsigned threads, gem_matcher **matcher) {
    gem_matcher *self = *matcher = calloc(1, sizeof *self);
    if (!self || !(self->workers = aligned_alloc(_Alignof(worker), threads * sizeof(worker))))
        return gem_fail_memory();
    memset(self->workers, 0, threads * sizeof(worker));
    self->threads = threads;
    return GEM_OK;
}

void gem_matcher_close(gem_matcher *matcher) {
    if (!matcher)
        return;
    for (unsigned t = 0; t < matcher->threads; t++) {
        free(matcher->workers[t].match.memory);
        free(matcher->workers[t].gathered.of);
    }
    free(matcher->workers);
    free(matcher->list.of);
    free(matcher->spare.of);
    free(matcher->runs);
    free(matcher->starts);
    free(matcher);
}

/* Time is cut into blocks that fit the cache, and threads take them in turn. Each block is matched
 * together with a margin on both sides, whose outcomes are left to its neighbours. */
#include "core/matcher.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/pool.h"

enum { BLOCK_CLUSTERS = 2048, LEAST_REACHES = 4 /* in a block, so that margins stay cheap */ };

/* Clusters in time order. */
typedef struct run {
    const gem_strip_cluster *of;
    size_t count;
} run;

typedef struct worker {
    _Alignas(64) gem_match match;
    gem_strips gathered;
    gem_counters counters; /* zero between decisions */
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

typedef struct decision {
    const gem_matcher *matcher;
    gem_u128 until;
    gem_match_target target;
} decision;

static gem_status decide_block(void *context, size_t block, unsigned number) {
    const decision *whole = context;
    const gem_matcher *self = whole->matcher;
    worker *own = &self->workers[number];
    const gem_u128 from = self->starts[block];
    const gem_u128 until = block + 1 < self->blocks ? self->starts[block + 1] : whole->until;
    const uint32_t reach = gem_rule_match_reach(whole->target.rule);
    run all;
    GEM_TRY(gather(self, from - GEM_MIN(from, reach), until + reach, &own->gathered, &all));
    gem_match_target target = whole->target;
    target.counters = own->counters;
    return gem_match_block(&own->match, all.of, all.count, from, until, &target);
}

static gem_status decide_blocks(const gem_matcher *self, gem_u128 until,
                                const gem_match_target *target) {
    enum { FEW_BLOCKS = 4 }; /* are not worth the atomic counting */
    const unsigned threads = self->blocks > FEW_BLOCKS ? self->threads : 1;
    decision whole = {self, until, *target};
    whole.target.is_shared = threads > 1;
    const gem_status status = gem_pool_run(threads, self->blocks, decide_block, &whole);
    for (worker *own = self->workers; own < self->workers + threads; own++) {
        gem_counters_add(target->counters, own->counters);
        memset(own->counters, 0, sizeof own->counters);
    }
    return status;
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

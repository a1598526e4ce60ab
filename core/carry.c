#include "core/carry.h"

#include <stdlib.h>

#include "core/merge.h"

bool gem_carry_extend(gem_carry *carry, gem_streams *streams, const gem_rule *rule, size_t limit) {
    gem_merge merge;
    gem_merge_start(&merge, streams);
    for (; merge.heads; limit--) {
        const uint64_t time = gem_merge_next_time(&merge);
        if (gem_carry_is_open(carry) &&
            (!limit || time < carry->last_time || !gem_carry_goes_on(carry, rule, time)))
            return time >= carry->last_time;
        gem_carry_add(carry, gem_merge_take(&merge));
    }
    return true;
}

static gem_carried_row take_row(gem_carry *carry) {
    const uint32_t channel = gem_pack_take_channel(&carry->pack);
    const gem_carried_row row = {carry->pack.rows[channel], channel};
    carry->pack.rows[channel] = (gem_pack_row){0};
    return row;
}

void gem_carry_append(gem_carry *carry, gem_carry *later) {
    carry->last_time = later->last_time;
    while (gem_carry_is_open(later)) {
        const gem_carried_row row = take_row(later);
        gem_carry_import(carry, &row, 1);
    }
}

uint32_t gem_carry_export(gem_carry *carry, gem_carried_row *rows) {
    uint32_t count = 0;
    while (gem_carry_is_open(carry))
        rows[count++] = take_row(carry);
    return count;
}

void gem_carry_import(gem_carry *carry, const gem_carried_row *rows, size_t count) {
    for (const gem_carried_row *row = rows; row < rows + count; row++)
        gem_pack_add_row(&carry->pack, row->channel, &row->sums);
}

void gem_carry_discard(gem_carry *carry) {
    while (gem_carry_is_open(carry))
        take_row(carry);
}

typedef struct judging {
    const gem_rule *rule;
    uint64_t last_slice;
    gem_waiting_bins *waiting;
    uint64_t *counters;
} judging;

static void judge_cluster(void *context, const gem_cluster *cluster) {
    const judging *self = context;
    struct gem_waiting_bin *next = &self->waiting->of[self->waiting->count];
    next->slice = GEM_MIN(gem_axes_open_slice(&self->rule->axes, cluster->time), self->last_slice);
    const gem_counter outcome =
        gem_rule_judge_in_slice(self->rule, cluster, next->slice, &next->bin);
    self->counters[outcome]++;
    self->waiting->count += outcome == GEM_ACCEPTED;
}

static int latest_first(const void *left, const void *right) {
    const struct gem_waiting_bin *a = left, *b = right;
    return (a->slice < b->slice) - (a->slice > b->slice);
}

void gem_carry_judge(gem_carry *carry, const gem_rule *rule, uint64_t last_slice,
                     gem_waiting_bins *waiting, uint64_t *counters) {
    counters[GEM_PACKS] += gem_carry_is_open(carry);
    gem_carry_close(carry, rule, judge_cluster, &(judging){rule, last_slice, waiting, counters});
    qsort(waiting->of, waiting->count, sizeof *waiting->of, latest_first);
}

size_t gem_waiting_bins_release(gem_waiting_bins *waiting, uint64_t first_slice, uint64_t slices,
                                uint64_t slice_bins) {
    size_t released = 0;
    for (; waiting->count; waiting->count--) {
        const struct gem_waiting_bin *next = &waiting->of[waiting->count - 1];
        if (next->slice - first_slice >= slices)
            break;
        waiting->released[released++] = (next->slice - first_slice) * slice_bins + next->bin;
    }
    return released;
}

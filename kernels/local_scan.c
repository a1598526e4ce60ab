#include "kernels/local_scan.h"

static void count_cluster(void *context, const gem_cluster *cluster, const gem_cluster_sums *sums) {
    const gem_local_scan *local = context;
    gem_scan *scan = local->scan;
    (void)sums;
    uint64_t bin = 0;
    const gem_counter outcome = local->strips
                                    ? gem_strips_judge(local->strips, &scan->rule, cluster)
                                    : gem_rule_judge(&scan->rule, cluster, &bin);
    if (local->strips && outcome == GEM_ACCEPTED)
        return;
    scan->counters[outcome]++;
    if (outcome == GEM_ACCEPTED)
        gem_scan_count(scan, bin);
    if (!local->by_slice)
        return;
    const uint64_t time = gem_rule_counting_time(&scan->rule, cluster);
    gem_add_atomically(&local->by_slice[gem_axes_nearest_slice(&scan->rule.axes, time)][outcome],
                       1);
}

void gem_local_scan_start(gem_local_scan *local, const gem_batch *batch, gem_surroundings around) {
    local->around = around;
    local->by_slice = batch->by_slice;
    gem_linker_set_border(local->linker, local->is_border);
    gem_linker_begin(local->linker, &batch->rule, &around, count_cluster, local);
}

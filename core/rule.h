/* The rule is the analysis settings in the form that C and CUDA both compute with (docs/rule.md).
 */
#ifndef GEM_CORE_RULE_H
#define GEM_CORE_RULE_H

#include "core/axes.h"
#include "core/cuts.h"
#include "core/linking.h"
#include "core/matching.h"

typedef struct gem_rule {
    gem_linking linking;
    gem_readout readout;
    gem_cuts cuts;
    gem_axes axes;
    gem_matching matching;
} gem_rule;

GEM_INLINE uint32_t gem_rule_match_reach(const gem_rule *rule) {
    return gem_matching_reach(&rule->matching, gem_layout_planes(rule->readout.layout));
}

/* The counter that the cluster adds to; with GEM_ACCEPTED, also its bin. Strip planes have
 * core/strips.h instead. */
GEM_INLINE gem_counter gem_rule_judge(const gem_rule *rule, const gem_cluster *cluster,
                                      uint64_t *bin) {
    const gem_counter outcome = gem_cuts_apply(&rule->cuts, cluster);
    if (outcome != GEM_ACCEPTED)
        return outcome;
    return gem_axes_place(&rule->axes, cluster, bin) == GEM_INSIDE ? GEM_ACCEPTED
                                                                   : GEM_OUT_OF_RANGE;
}

/* The same, with the bin counted from the start of this slice; an open time axis has more bins than
 * can be numbered. A cluster that begins in another slice is out of range. */
GEM_INLINE gem_counter gem_rule_judge_in_slice(const gem_rule *rule, const gem_cluster *cluster,
                                               uint64_t slice, uint64_t *bin) {
    gem_rule within = *rule;
    within.axes.time_start = (uint64_t)gem_axes_slice_start(&rule->axes, slice);
    within.axes.time_bins = 1;
    return gem_rule_judge(&within, cluster, bin);
}

/* The tick at which a cluster of the local rule counts in its slice's counters. One that is too
 * long counts at its end, so that no slice has to wait for a cluster that never ends. */
GEM_INLINE uint64_t gem_rule_counting_time(const gem_rule *rule, const gem_cluster *cluster) {
    return cluster->time + (cluster->span > rule->cuts.max_span ? cluster->span : 0);
}

#endif

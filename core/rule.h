/* The rule is the analysis settings in the form that C and CUDA both compute with (docs/rule.md).
 */
#ifndef GEM_CORE_RULE_H
#define GEM_CORE_RULE_H

#include "core/axes.h"
#include "core/cuts.h"
#include "core/linking.h"
#include "core/readout.h"

typedef struct gem_rule {
    gem_linking linking;
    gem_readout readout;
    gem_cuts cuts;
    gem_axes axes;
} gem_rule;

/* The counter that the cluster adds to; with GEM_ACCEPTED, also its bin. */
GEM_INLINE gem_counter gem_rule_judge(const gem_rule *rule, const gem_cluster *cluster,
                                      uint64_t *bin) {
    const gem_counter outcome = gem_cuts_apply(&rule->cuts, cluster);
    if (outcome != GEM_ACCEPTED)
        return outcome;
    return gem_axes_place(&rule->axes, cluster, bin) == GEM_INSIDE ? GEM_ACCEPTED
                                                                   : GEM_OUT_OF_RANGE;
}

#endif

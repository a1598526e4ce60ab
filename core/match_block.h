/* Matches one block of time for the matcher, and counts its outcomes. */
#ifndef GEM_CORE_MATCH_BLOCK_H
#define GEM_CORE_MATCH_BLOCK_H

#include "core/match.h"

/* Where the outcomes go. The rule, the zeroed bins and the rows are those of a gem_batch. */
typedef struct gem_match_target {
    const gem_rule *rule;
    uint32_t *bins;
    uint64_t *counters;
    gem_counters *by_slice;
    bool is_shared; /* other threads count in the same bins and rows, but not in these counters */
} gem_match_target;

/* Counts those of the clusters that lie from tick `from` to before `until`. They are in time order,
 * and include all within gem_matching_reach of that. */
gem_status gem_match_block(gem_match *match, const gem_strip_cluster *clusters, size_t count,
                           gem_u128 from, gem_u128 until, const gem_match_target *target);

#endif

/* On strip planes, back ends stop after the cuts, and give the matcher the clusters that passed. It
 * keeps each until all that could change its outcome have come, and counts the photons. */
#ifndef GEM_CORE_MATCHER_H
#define GEM_CORE_MATCHER_H

#include "core/match_block.h"

typedef struct gem_matcher gem_matcher;

gem_status gem_matcher_open(unsigned threads, gem_matcher **matcher);

/* Forgets all clusters. */
void gem_matcher_begin(gem_matcher *matcher);

/* The matcher's own list, to which clusters may be added in any order. */
gem_strips *gem_matcher_list(gem_matcher *matcher);

/* Gives it clusters in time order without copying them. They must last until the next decision. */
gem_status gem_matcher_lend(gem_matcher *matcher, const gem_strip_cluster *clusters, size_t count);

/* Counts the clusters before tick `until` that it has not counted yet. It must have been given all
 * up to gem_matching_reach ticks later. */
gem_status gem_matcher_decide(gem_matcher *matcher, gem_u128 until, const gem_match_target *target);

/* Whether the last decision left clusters uncounted, and if so the tick of the earliest. */
bool gem_matcher_holds(const gem_matcher *matcher, uint64_t *time);

void gem_matcher_close(gem_matcher *matcher);

#endif

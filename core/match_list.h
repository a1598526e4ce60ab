/* Gives the rows of the cluster list their outcomes on strip planes. The rows come with the outcome
 * of the cuts alone, and go on in the same order once matching has decided on them. */
#ifndef GEM_CORE_MATCH_LIST_H
#define GEM_CORE_MATCH_LIST_H

#include "core/match.h"

typedef struct gem_matched_row {
    gem_listed_cluster row;
    uint64_t tag; /* any number by which the caller knows the cluster */

    /* A photon is told with its X cluster, whose row has its time and its x. */
    bool is_photon;
    double y; /* in strips */
    uint64_t charge;
    uint64_t tags[GEM_MOST_PLANES]; /* of its clusters, by plane */
} gem_matched_row;

typedef gem_status gem_matched_handler(void *context, const gem_matched_row *matched);

typedef struct gem_match_list gem_match_list;

/* Close it even after a failure. */
gem_status gem_match_list_open(const gem_rule *rule, gem_matched_handler *handle, void *context,
                               gem_match_list **list);

/* Rows come in the order of their last ticks. These two return the handler's first failure. */
gem_status gem_match_list_add(gem_match_list *list, const gem_listed_cluster *row, uint64_t tag);
gem_status gem_match_list_finish(gem_match_list *list);

void gem_match_list_close(gem_match_list *list);

#endif

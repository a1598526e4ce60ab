/* The rows of the cluster list: how a cluster becomes one, their order, and where they go. */
#ifndef GEM_CORE_ROWS_H
#define GEM_CORE_ROWS_H

#include <math.h>

#include "core/linker.h"

/* All but the size, the charge and the centroid, which a large gem_cluster does not hold. On strip
 * planes the outcome is that of the cuts, until core/match_list.h has seen the row. */
GEM_INLINE gem_listed_cluster gem_row_begin(const gem_rule *rule, const gem_cluster *cluster) {
    uint64_t bin;
    const gem_counter outcome = gem_layout_planes(rule->readout.layout)
                                    ? gem_cuts_apply(&rule->cuts, cluster)
                                    : gem_rule_judge(rule, cluster, &bin);
    return (gem_listed_cluster){.time = cluster->time,
                                .span = cluster->span,
                                .first_channel = cluster->channel,
                                .channels = cluster->fired_channels,
                                .valley =
                                    cluster->size > GEM_MAX_CLUSTER_SIZE ? 0 : cluster->valley,
                                .outcome = outcome};
}

/* Gives a row that has its charge the centroid. The moments are those of core/cluster.h. */
GEM_INLINE void gem_row_locate(gem_listed_cluster *row, const gem_rule *rule, double moment,
                               double moment_y) {
    const double charge = (double)row->charge;
    if (!gem_layout_has_pads(rule->readout.layout)) {
        const gem_place first = gem_readout_place(&rule->readout, row->first_channel);
        row->position = row->charge ? first.x + moment / charge : NAN;
        row->y = first.y;
    } else {
        row->position = row->charge ? 0.25 * moment / charge - 0.5 : NAN;
        row->y = row->charge ? 0.25 * moment_y / charge - 0.5 : NAN;
    }
}

/* For a cluster whose own sums are exact. */
GEM_INLINE gem_listed_cluster gem_row_of(const gem_rule *rule, const gem_cluster *cluster) {
    gem_listed_cluster row = gem_row_begin(rule, cluster);
    row.size = cluster->size;
    row.charge = cluster->charge;
    gem_row_locate(&row, rule, (double)cluster->moment, (double)cluster->moment_y);
    return row;
}

/* For any cluster from a linker that measures all. */
gem_listed_cluster gem_row_of_linked(const gem_rule *rule, const gem_cluster *cluster,
                                     const gem_cluster_sums *sums);

/* The order of the local rule's list, for qsort on anything that begins with a row. */
int gem_row_compare(const void *left, const void *right);

/* It starts zeroed; free() `of`. */
typedef struct gem_rows {
    gem_listed_cluster *of;
    size_t count, room;
} gem_rows;

/* Makes room for `more` rows after the last. */
gem_status gem_rows_reserve(gem_rows *rows, size_t more);

/* A gem_cluster_handler that appends to a gem_rows. */
gem_status gem_rows_add(void *rows, const gem_listed_cluster *row);

/* Brings rows that are in the order of their last ticks into that of the local rule's list. */
void gem_rows_sort_ticks(gem_rows *rows);

/* Both are in the order of that list. Leaves `more` empty. */
gem_status gem_rows_merge(gem_rows *rows, gem_rows *more);

enum { GEM_MOST_ROW_BYTES = 256 };

/* Takes the list many rows at a time. */
typedef struct gem_row_sink {
    /* Turns rows into at most GEM_MOST_ROW_BYTES each, and returns the bytes of all. Several
     * threads call it at once. If it is NULL, `take` gets the rows as they are. */
    size_t (*encode)(const void *context, const gem_listed_cluster *rows, size_t count,
                     uint8_t *bytes);
    /* Called in the list's order, on the thread that asked for the list. */
    gem_status (*take)(void *context, const void *bytes, size_t size, size_t rows);
    void *context;
} gem_row_sink;

#endif

/* The cluster list of the pack rule from tiles (tile.h). Every pack is sorted as a crowded one is,
 * which leaves the clusters in the list's order. */
#ifndef GEM_KERNELS_CPU_PACK_ROWS_H
#define GEM_KERNELS_CPU_PACK_ROWS_H

#include "base/error.h"
#include "kernels/cpu/stages.h"

static gem_status list_tile_of_packs(tile *t, const gem_rule *rule, gem_rows *rows) {
    for (int32_t p = 0; p < t->packs; p += LANES)
        v_store(t->crowded_packs + p, indices_from(p));
    collect_crowd(t, t->packs);
    sort_crowd(&t->crowd, &t->ahead);
    const int32_t count = find_clusters(&t->crowd, rule), *starts = t->crowd.cluster_starts;
    GEM_TRY(gem_rows_reserve(rows, (size_t)count));
    for (int32_t i = 0; i < count; i++) {
        const gem_cluster cluster = measure_slowly(t, starts[i], starts[i + 1]);
        rows->of[rows->count++] = gem_row_of(rule, &cluster);
    }
    return GEM_OK;
}

static gem_status list_packs(void *scratch, const gem_rule *rule, gem_streams *streams,
                             gem_rows *rows) {
    tile *t = scratch;
    pace next = start_tiles(t, streams);
    for (size_t left; (left = gem_streams_events(streams));) {
        t->start = gem_streams_earliest(streams);
        if (!load_tile(t, rule, streams, &next))
            return gem_fail_disorder();
        find_packs(t);
        if ((size_t)t->events < left && !ends_with_pack(t, rule, streams)) {
            if (t->packs == 1)
                break;
            shorten_tile(t, streams, t->packs - 1);
        }
        GEM_TRY(list_tile_of_packs(t, rule, rows));
        fetch_the_rest(&t->ahead);
        for (size_t s = 0; s < streams->count; s++)
            gem_span_skip(&streams->span[s], t->end.before[s]);
        if (t->squeezed && t->events < FEW_EVENTS)
            break;
    }
    return GEM_OK;
}

#endif

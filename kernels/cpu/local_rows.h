/* The cluster list of the local rule from the sieve's tiles (sieve.h). links.h finds the clusters,
 * and they are measured as the linker measures them. It gets those that may go on beyond the tile,
 * and the large ones. */
#ifndef GEM_KERNELS_CPU_LOCAL_ROWS_H
#define GEM_KERNELS_CPU_LOCAL_ROWS_H

#include "core/members.h"
#include "kernels/cpu/sieve.h"

/* By index, which counts the events in time order. A cluster's root is its first event. */
typedef struct chains {
    gem_member members[TILE_EVENTS]; /* each leads to the one before it in its cluster */
    int32_t last_of_root[TILE_EVENTS], lasts[TILE_EVENTS];
    bool is_passed_root[TILE_EVENTS];
} chains;

static size_t list_bytes(const gem_rule *rule, uint32_t channels) {
    return rule->linking.kind == GEM_LOCAL_RULE ? sieve_bytes(&rule->readout, channels)
                                                : sizeof(tile);
}

/* Makes each event's parent its root. Lists the clusters' last events, and returns their number. */
GEM_INLINE int32_t chain_members(const tile *t, links *l, const gem_readout *readout, chains *c) {
    const uint32_t x_bits = gem_member_x_bits(readout);
    const int32_t events = t->events;
    for (int32_t i = 0; i < events; i++) {
        const int32_t root = l->parents[i] = l->parents[l->parents[i]];
        const uint32_t place = (uint32_t)l->places[i];
        c->last_of_root[i] = GEM_NO_MEMBER;
        c->members[i] =
            (gem_member){(uint32_t)t->keys[i] >> SLOT_BITS,
                         readout->layout == GEM_ROW
                             ? place
                             : gem_member_pack((gem_place){place & 0xFFFF, place >> 16}, x_bits),
                         (uint16_t)l->charges[i], (uint16_t)c->last_of_root[root]};
        c->last_of_root[root] = i;
    }
    int32_t count = 0;
    for (int32_t i = 0; i < events; i++) {
        c->lasts[count] = i;
        count += c->last_of_root[l->parents[i]] == i;
    }
    return count;
}

static gem_status pass_marked(sieve *self, const chains *c, gem_linker *linker) {
    size_t count = 0;
    for (int32_t i = 0; i < self->tile.events; i++)
        if (c->is_passed_root[self->links.parents[i]])
            self->passed[count++] = event_at(self, i);
    return gem_linker_add(linker, self->passed, count);
}

GEM_INLINE gem_status list_on(sieve *self, gem_local_scan *local, const gem_surroundings *around,
                              gem_rows *rows, gem_readout_layout layout) {
    const gem_rule *rule = &local->scan->rule;
    const gem_readout readout = {1, layout, rule->readout.columns}; /* constants make it faster */
    chains c;
    link_tile(self, rule, layout);
    const int32_t count = chain_members(&self->tile, &self->links, &readout, &c);
    GEM_TRY(gem_rows_reserve(rows, (size_t)count));
    bool passes_any = false;
    for (int32_t i = 0; i < count; i++) {
        gem_cluster cluster =
            gem_members_measure(c.members, (uint32_t)c.lasts[i], &readout, GEM_MAX_CLUSTER_SIZE);
        cluster.time += self->tile.start;
        const bool is_passed = cluster.size > GEM_MAX_CLUSTER_SIZE ||
                               gem_linking_reaches_out(&rule->linking, around, cluster.time,
                                                       cluster.time + cluster.span);
        passes_any |= c.is_passed_root[self->links.parents[c.lasts[i]]] = is_passed;
        if (!is_passed)
            rows->of[rows->count++] = gem_row_of(rule, &cluster);
    }
    return passes_any ? pass_marked(self, &c, local->linker) : GEM_OK;
}

static gem_status list_linked_tile(sieve *self, gem_local_scan *local,
                                   const gem_surroundings *around, void *rows) {
    const gem_readout_layout layout = local->scan->rule.readout.layout;
    return layout == GEM_ROW         ? list_on(self, local, around, rows, GEM_ROW)
           : layout == GEM_SQUARE    ? list_on(self, local, around, rows, GEM_SQUARE)
           : layout == GEM_HEXAGONAL ? list_on(self, local, around, rows, GEM_HEXAGONAL)
                                     : list_on(self, local, around, rows, GEM_XY);
}

static gem_status list_local(void *scratch, gem_local_scan *local, gem_streams *streams,
                             gem_rows *rows) {
    return take_tiles(scratch, local, streams, list_linked_tile, rows);
}

#endif

/* One open pack, folded into a table with a row for each channel. That is all the rule needs, so a
 * pack of any length takes linear time and fixed memory. A zeroed table is an empty pack. */
#ifndef GEM_CORE_PACK_H
#define GEM_CORE_PACK_H

#include "core/edge.h"

typedef struct gem_pack_row {
    uint64_t first, last;
    uint32_t events; /* stops counting once no max_size allows it */
    uint32_t charge;
} gem_pack_row;

typedef struct gem_pack {
    /* A bitmap of the fired channels in three levels: a bit marks a non-zero word below it. */
    uint64_t fired_groups;
    uint64_t fired_words[GEM_MAX_CHANNELS / 64 / 64];
    uint64_t fired[GEM_MAX_CHANNELS / 64];
    gem_pack_row rows[GEM_MAX_CHANNELS];
} gem_pack;

GEM_INLINE bool gem_pack_is_open(const gem_pack *pack) {
    return pack->fired_groups != 0;
}

/* Events on one channel come in time order. */
GEM_INLINE void gem_pack_add(gem_pack *pack, gem_event event) {
    gem_pack_row *row = &pack->rows[event.channel];
    row->first = row->events ? row->first : event.time;
    row->last = event.time;
    row->events += row->events <= GEM_MAX_CLUSTER_SIZE;
    row->charge += event.charge;
    pack->fired[event.channel / 64] |= UINT64_C(1) << event.channel % 64;
    pack->fired_words[event.channel / 4096] |= UINT64_C(1) << event.channel / 64 % 64;
    pack->fired_groups |= UINT64_C(1) << event.channel / 4096;
}

/* Adds what a later part of the pack has on one channel. */
GEM_INLINE void gem_pack_add_row(gem_pack *pack, uint32_t channel, const gem_pack_row *part) {
    gem_pack_row *row = &pack->rows[channel];
    const gem_event first = {part->first, channel, part->charge};
    gem_pack_add(pack, first);
    row->last = part->last;
    row->events = GEM_MIN(row->events + part->events - 1, GEM_MAX_CLUSTER_SIZE + 1);
}

/* Removes the lowest fired channel from the bitmap. */
GEM_INLINE uint32_t gem_pack_take_channel(gem_pack *pack) {
    const uint32_t group = (uint32_t)__builtin_ctzll(pack->fired_groups);
    const uint32_t word = 64 * group + (uint32_t)__builtin_ctzll(pack->fired_words[group]);
    const uint32_t channel = 64 * word + (uint32_t)__builtin_ctzll(pack->fired[word]);
    if (!(pack->fired[word] &= pack->fired[word] - 1))
        if (!(pack->fired_words[group] &= pack->fired_words[group] - 1))
            pack->fired_groups &= pack->fired_groups - 1;
    return channel;
}

typedef void gem_cluster_visitor(void *context, const gem_cluster *cluster);

/* Hands each cluster of an open pack to `visit`, and leaves the table empty. */
GEM_INLINE void gem_pack_close(gem_pack *pack, const gem_rule *rule, gem_cluster_visitor *visit,
                               void *context) {
    const uint32_t none = UINT32_MAX;
    uint32_t channel = gem_pack_take_channel(pack);
    while (channel != none) {
        gem_cluster cluster = gem_cluster_at(channel);
        uint64_t first = UINT64_MAX, last = 0;
        uint32_t previous;
        do {
            gem_pack_row *row = &pack->rows[channel];
            gem_cluster_add(&cluster, channel, row->events, row->charge);
            first = GEM_MIN(first, row->first);
            last = GEM_MAX(last, row->last);
            row->events = row->charge = 0;
            previous = channel;
            channel = gem_pack_is_open(pack) ? gem_pack_take_channel(pack) : none;
        } while (gem_readout_adjoins(&rule->readout, previous, channel));
        cluster.time = first;
        cluster.span = last - first;
        visit(context, &cluster);
    }
}

#endif

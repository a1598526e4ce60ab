/* Packs too long to cut between are cut through. Each piece then folds its first and its last pack
 * into tables, and the pieces take turns to join those to the pack that crosses their edges. */
#ifndef GEM_KERNELS_CPU_SEAM_H
#define GEM_KERNELS_CPU_SEAM_H

#include "kernels/cpu/copies.h"
#include "kernels/scan.h"

typedef struct seam {
    const gem_rule *rule;
    shared_window *window;
    uint64_t counters[GEM_COUNTERS];
    uint64_t last_time;
    gem_pack pack;
} seam;

/* Adds a later part of a pack to an earlier one, or to an empty table, and leaves it empty. */
static void move_pack(gem_pack *to, gem_pack *from) {
    while (gem_pack_is_open(from)) {
        const uint32_t channel = gem_pack_take_channel(from);
        gem_pack_row *part = &from->rows[channel];
        gem_pack_add_row(to, channel, part);
        part->events = part->charge = 0;
    }
}

static void count_seam_cluster(void *context, const gem_cluster *cluster) {
    seam *s = context;
    uint64_t bin;
    const gem_counter outcome = gem_rule_judge(s->rule, cluster, &bin);
    s->counters[outcome]++;
    if (outcome == GEM_ACCEPTED)
        count_shared(s->window, bin);
}

/* The pieces that the pack lies in must have zeroed their shares. */
static void close_seam(seam *s) {
    if (gem_pack_is_open(&s->pack))
        gem_pack_close(&s->pack, s->rule, count_seam_cluster, s);
}

/* Takes the part of a pack that begins at `time`, which its piece has counted as a pack. */
static void join_seam(seam *s, gem_pack *part, uint64_t time) {
    if (gem_pack_is_open(&s->pack) && gem_rule_joins(s->rule, s->last_time, time))
        s->counters[GEM_PACKS]--;
    else
        close_seam(s);
    move_pack(&s->pack, part);
}

#endif

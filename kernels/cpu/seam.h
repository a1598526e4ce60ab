/* Packs too long to divide between are divided anyway. Each piece then keeps its first and its last
 * pack open, and the pieces take turns to join those to what is carried over their edges. */
#ifndef GEM_KERNELS_CPU_SEAM_H
#define GEM_KERNELS_CPU_SEAM_H

#include "kernels/cpu/copies.h"
#include "kernels/scan.h"

typedef struct seam {
    const gem_rule *rule;
    shared_window *window;
    uint64_t counters[GEM_COUNTERS];
    gem_carry carry;
} seam;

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
    gem_carry_close(&s->carry, s->rule, count_seam_cluster, s);
}

/* Takes the part of a pack that begins at `time`, which its piece has counted as a pack. */
static void join_seam(seam *s, gem_carry *part, uint64_t time) {
    if (gem_carry_goes_on(&s->carry, s->rule, time))
        s->counters[GEM_PACKS]--;
    else
        close_seam(s);
    gem_carry_append(&s->carry, part);
}

#endif

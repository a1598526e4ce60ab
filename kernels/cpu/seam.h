/* An edge between two pieces may have to lie within a very long pack. Each piece then keeps its
 * first and its last pack open, and the pieces take turns to join those to the carry, which is what
 * the earlier pieces left open. The seam holds that carry, and counts its clusters. */
#ifndef GEM_KERNELS_CPU_SEAM_H
#define GEM_KERNELS_CPU_SEAM_H

#include "kernels/cpu/copies.h"
#include "kernels/scan.h"

typedef struct seam {
    const gem_rule *rule;
    shared_window *window;
    gem_turns turns;
    uint64_t counters[GEM_COUNTERS];
    gem_carry carry;
} seam;

static void start_seam(seam *s, const gem_rule *rule) {
    s->rule = rule;
    s->turns.current = 0;
    memset(s->counters, 0, sizeof s->counters);
}

static void count_seam_cluster(void *context, const gem_cluster *cluster) {
    seam *s = context;
    uint64_t bin;
    const gem_counter outcome = gem_rule_judge(s->rule, cluster, &bin);
    s->counters[outcome]++;
    if (outcome == GEM_ACCEPTED)
        count_shared(s->window, bin);
}

/* Judges the carried pack. The pieces that it lies in must have zeroed their bins by now. */
static void close_seam(seam *s) {
    gem_carry_close(&s->carry, s->rule, count_seam_cluster, s);
}

/* Takes a piece's first pack, which begins at `time`. The piece has counted it as a pack of its
 * own, which is undone if it turns out to continue the carried one. */
static void join_seam(seam *s, gem_carry *part, uint64_t time) {
    if (gem_carry_goes_on(&s->carry, s->rule, time))
        s->counters[GEM_PACKS]--;
    else
        close_seam(s);
    gem_carry_append(&s->carry, part);
}

#endif

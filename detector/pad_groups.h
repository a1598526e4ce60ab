/* Joins pads into squares that have enough clusters to share one gain. */
#ifndef GEM_DETECTOR_PAD_GROUPS_H
#define GEM_DETECTOR_PAD_GROUPS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct gem_pad_share {
    double clusters; /* each is divided evenly among its pads, so that a gain hardly matters */
    bool is_sound;   /* a dead or hot pad joins no group */
    uint32_t group;  /* the first pad of its group */
    uint32_t side;   /* of the group's square */
} gem_pad_share;

/* Sets `group` and `side` of the sound pads. A square is divided into quarters as long as those
 * would hold `enough` clusters on average. */
void gem_pads_group(gem_pad_share *pads, uint32_t count, uint32_t columns, double enough);

#endif

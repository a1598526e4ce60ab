/* Measures a cluster of the local rule from a list of its events, which may be in any order. It
 * needs no memory of its own, so C and CUDA share it. */
#ifndef GEM_CORE_MEMBERS_H
#define GEM_CORE_MEMBERS_H

#include "core/cluster.h"
#include "core/readout.h"

enum { GEM_NO_MEMBER = 0xFFFF };

typedef struct gem_member {
    uint32_t tick;  /* from any origin that the cluster's members share */
    uint32_t place; /* from gem_member_pack */
    uint16_t charge, next;
} gem_member;

/* How many of a place's bits are x. Either x or y may need more than 16, but never both. There is
 * room for one more column, so that a step off the side of the detector ends on no pad. */
GEM_INLINE uint32_t gem_member_x_bits(const gem_readout *readout) {
    return readout->layout == GEM_ROW ? 31 : readout->columns < 1024 ? 10 : 17;
}

GEM_INLINE uint32_t gem_member_pack(gem_place place, uint32_t x_bits) {
    return place.y << x_bits | place.x;
}

GEM_INLINE gem_place gem_member_unpack(uint32_t packed, uint32_t x_bits) {
    const gem_place place = {packed & ((1u << x_bits) - 1), x_bits == 31 ? 0 : packed >> x_bits};
    return place;
}

/* Sums the charge of the members whose places agree in these `bits`, and gives the valley of
 * those sums. Each pass takes the lowest that is left; real clusters need three or four. */
GEM_INLINE gem_cluster gem_members_project(const gem_member *members, uint32_t first, uint32_t bits,
                                           uint32_t lowest) {
    gem_cluster sums = gem_cluster_at(0);
    for (uint32_t line = lowest; line != UINT32_MAX;) {
        uint32_t charge = 0, next_line = UINT32_MAX;
        for (uint32_t i = first; i != GEM_NO_MEMBER; i = members[i].next) {
            const uint32_t own = members[i].place & bits;
            charge += own == line ? members[i].charge : 0;
            next_line = own > line ? GEM_MIN(next_line, own) : next_line;
        }
        gem_cluster_add(&sums, 0, 1, charge);
        line = next_line;
    }
    return sums;
}

/* The charges of eight neighbouring lines, 16 bits each, by the line's number modulo 8.
 * `both` is the sum of the low four and the high four, which spares a choice for each event. */
typedef struct gem_few_lines {
    uint64_t both, high;
} gem_few_lines;

enum { GEM_FEW_LINES = 8 };

GEM_INLINE void gem_few_lines_add(gem_few_lines *lines, uint32_t line, uint64_t charge) {
    const uint64_t field = charge << 16 * line % 64;
    lines->both += field;
    if (line & 4)
        lines->high += field;
}

GEM_INLINE uint32_t gem_few_lines_valley(const gem_few_lines *lines, uint32_t from, uint32_t to) {
    gem_cluster sums = gem_cluster_at(0);
    for (uint32_t line = from; line <= to; line++) {
        const uint64_t half = line & 4 ? lines->high : lines->both - lines->high;
        gem_cluster_add(&sums, 0, 1, (uint16_t)(half >> 16 * (line % 4)));
    }
    return sums.valley;
}

/* A cluster with more than `most` members gets only its size, time and span. The time is a tick. */
GEM_INLINE gem_cluster gem_members_measure(const gem_member *members, uint32_t first,
                                           const gem_readout *readout, uint32_t most) {
    const uint32_t x_bits = gem_member_x_bits(readout), x_mask = (1u << x_bits) - 1;
    gem_cluster cluster = gem_cluster_at(0);
    uint32_t earliest = UINT32_MAX, latest = 0, lowest = UINT32_MAX, highest = 0;
    uint32_t left = UINT32_MAX, right = 0, in_odd_rows = 0;
    uint64_t x_sum = 0, y_sum = 0, seen = 0;
    gem_few_lines columns = {0, 0}, rows = {0, 0};
    for (uint32_t i = first; i != GEM_NO_MEMBER; i = members[i].next) {
        const gem_member member = members[i];
        const gem_place at = gem_member_unpack(member.place, x_bits);
        /* The pads of any patch of 8 x 8 have a bit each. */
        const uint64_t bit = (uint64_t)1 << (at.x + 8 * at.y) % 64;
        cluster.fired_channels += !(seen & bit);
        seen |= bit;
        cluster.size++;
        cluster.charge += member.charge;
        in_odd_rows += at.y % 2 * member.charge;
        x_sum += (uint64_t)member.charge * at.x;
        y_sum += (uint64_t)member.charge * at.y;
        gem_few_lines_add(&columns, at.x, member.charge);
        gem_few_lines_add(&rows, at.y, member.charge);
        earliest = GEM_MIN(earliest, member.tick);
        latest = GEM_MAX(latest, member.tick);
        lowest = GEM_MIN(lowest, member.place);
        highest = GEM_MAX(highest, member.place);
        left = GEM_MIN(left, at.x);
        right = GEM_MAX(right, at.x);
    }
    cluster.time = earliest;
    cluster.span = latest - earliest;
    if (cluster.size > most)
        return cluster;

    const gem_place corner = gem_member_unpack(lowest, x_bits);
    cluster.channel = corner.y * readout->columns + corner.x;
    const uint32_t bottom = highest >> x_bits;
    const bool is_narrow = right - left < GEM_FEW_LINES, is_low = bottom - corner.y < GEM_FEW_LINES;
    if (cluster.fired_channels != cluster.size && !(is_narrow && is_low))
        cluster.fired_channels = gem_members_project(members, first, UINT32_MAX, lowest).size;
    /* Nearly always the sums of the few lines are right, and have no line between them unfired. */
    const bool is_plain = readout->channel_gap == 1 && cluster.charge <= UINT16_MAX;
    if (right - left >= 2)
        cluster.valley = is_plain && is_narrow
                             ? gem_few_lines_valley(&columns, left, right)
                             : gem_members_project(members, first, x_mask, left).valley;
    if (bottom - corner.y >= 2) {
        const uint32_t valley =
            is_plain && is_low
                ? gem_few_lines_valley(&rows, corner.y, bottom)
                : gem_members_project(members, first, ~x_mask, lowest & ~x_mask).valley;
        cluster.valley = GEM_MAX(cluster.valley, valley);
    }
    const uint64_t charge = cluster.charge;
    if (!gem_layout_has_pads(readout->layout)) {
        cluster.moment = x_sum - charge * left;
    } else {
        cluster.moment =
            4 * x_sum +
            (readout->layout == GEM_SQUARE ? 2 * charge : charge + 2 * (uint64_t)in_odd_rows);
        cluster.moment_y = 4 * y_sum + 2 * charge;
    }
    return cluster;
}

#endif

/* The sieve's last stage on strip planes. Most photons are alone: they have one cluster on each
 * plane, and no other begins near them. Those are matched and placed here, a vector at a time, and
 * only the crowded rest goes to the matcher. */
#ifndef GEM_KERNELS_CPU_STRIPS_H
#define GEM_KERNELS_CPU_STRIPS_H

#include "kernels/cpu/judge.h"

/* All clusters of a tile, in the order of their first events. One that has not `passed` the cuts
 * here has only its key, since the linker may yet find that it passes. */
typedef struct tile_strips {
    _Alignas(vec) int32_t key_space[LANES + TILE_SPACE]; /* the keys start at index LANES */
    _Alignas(vec) int32_t planes[TILE_SPACE], charges[TILE_SPACE];
    _Alignas(vec) int32_t sixteenths[TILE_SPACE], bins[TILE_SPACE];
    _Alignas(vec) int32_t crowded[TILE_SPACE];
    unsigned passed[TILE_SPACE / LANES]; /* a bit for each lane */
} tile_strips;

/* The vector form of gem_strip_cluster_of, for the clusters from number i on. `origin` is the strip
 * about which their moments are taken. */
GEM_INLINE void note_strips(tile_strips *list, int32_t i, const clusters *c, vec plane, vec origin,
                            vec bin, unsigned passed) {
    const vec fraction =
        scaled_ratio(v_add(v_shl(c->moment, 5), c->charge), v_all(1), v_add(c->charge, c->charge));
    v_store(list->key_space + LANES + i, c->first_key);
    v_store(list->planes + i, plane);
    v_store(list->charges + i, c->charge);
    v_store(list->sixteenths + i, v_add(v_shl(origin, 4), fraction));
    v_store(list->bins + i, bin);
    list->passed[i / LANES] = passed;
}

/* Whether the relation of u can be tested in a lane. */
static bool relation_fits(const gem_rule *rule) {
    const gem_matching *m = &rule->matching;
    const int64_t factors = GEM_U_SCALE + llabs(m->u[0]) + llabs(m->u[1]);
    return 16 * (factors * rule->readout.columns + llabs(m->u[2]) + 2 * (int64_t)m->tolerance) <=
           INT32_MAX;
}

/* In each lane, the value of that cluster of a group which lies on the plane. Lane n's group begins
 * with cluster n. */
GEM_INLINE vec on_plane(const int32_t *values, const vec *planes, int32_t plane, int count) {
    vec value = v_load(values);
#pragma GCC unroll 3
    for (int n = 1; n < count; n++)
        value = v_select(v_equal(planes[n], v_all(plane)), v_load(values + n), value);
    return value;
}

/* The lanes whose groups, from cluster i on, are candidates. Gives their photons. */
GEM_INLINE unsigned match_groups(const tile_strips *list, int32_t i, const gem_rule *rule,
                                 int count, clusters *photon, vec *position) {
    const gem_matching *m = &rule->matching;
    vec planes[GEM_MOST_PLANES], earliest = v_all(INT32_MAX), latest = v_all(INT32_MIN);
    vec least = earliest, most = latest;
    unsigned lanes = ALL_LANES;
    photon->charge = v_all(0);
#pragma GCC unroll 3
    for (int n = 0; n < count; n++)
        planes[n] = v_load(list->planes + i + n);
#pragma GCC unroll 3
    for (int n = 0; n < count; n++) {
        const vec key = on_plane(list->key_space + LANES + i, planes, n, count);
        const vec time = v_add(ticks_of(key), v_all(m->delays[n]));
        const vec charge = v_load(list->charges + i + n);
        lanes &= m_bits(v_equal(on_plane(list->planes + i, planes, n, count), v_all(n)));
        earliest = v_min(earliest, time), latest = v_max(latest, time);
        least = v_min(least, charge), most = v_max(most, charge);
        photon->charge = v_add(photon->charge, charge);
        photon->first_key = n ? photon->first_key : key;
    }
    /* A charge that is lowered so that its product fits still passes against any other. */
    const vec allowed = v_mul(v_min(least, v_all((int32_t)(100u * FAR / m->max_ratio))),
                              v_all((int32_t)m->max_ratio));
    lanes &= m_bits(m_and(v_within(v_sub(latest, earliest), v_all((int32_t)m->max_gap)),
                          v_within(v_mul(most, v_all(100)), allowed)));
    if (count > 2) {
        const int32_t *sixteenths = list->sixteenths + i;
        const vec expected = v_add(v_mul(on_plane(sixteenths, planes, 0, count), v_all(m->u[0])),
                                   v_mul(on_plane(sixteenths, planes, 1, count), v_all(m->u[1])));
        /* Unless relation_fits, these wrap, which only a vector may do. */
        const vec lowest = v_add(expected, v_shl(v_all(m->u[2] - m->tolerance), 4));
        const vec found = v_mul(on_plane(sixteenths, planes, 2, count), v_all(GEM_U_SCALE));
        lanes &= m_bits(v_within(v_sub(found, lowest), v_shl(v_all(m->tolerance), 5)));
    }
    *position =
        v_add(on_plane(list->bins + i, planes, 0, count),
              v_mul(on_plane(list->bins + i, planes, 1, count), v_all((int32_t)rule->axes.x_bins)));
    return lanes;
}

/* Lists the accepted lone photons in t->bins, and the other clusters that passed as crowded.
 * Returns the number of those. */
GEM_INLINE int32_t take_lone_photons(tile *t, tile_strips *list, int32_t count, gem_scan *scan,
                                     int planes) {
    const gem_rule rule = scan->rule;
    const vector_rule spread = spread_rule(&rule, &t->axis);
    const vec apart = v_all((int32_t)(gem_rule_match_reach(&rule) - rule.matching.max_gap));
    const unsigned can_match = planes < 3 || relation_fits(&rule) ? ALL_LANES : 0;
    int32_t *keys = list->key_space + LANES, crowded = 0;
    /* No cluster of another tile begins between this one's first event and its last. */
    keys[-1] = 0;
    keys[count] = t->keys[t->events - 1];
    list->passed[(count + LANES - 1) / LANES] = 0;
    tally sum = {0};
    uint64_t taken = 0;
    for (int32_t i = 0; i < count; i += LANES, taken >>= LANES) {
        const unsigned *passed = list->passed + i / LANES;
        const uint64_t ahead = passed[0] | (uint64_t)passed[1] << LANES;
        const vec before = v_sub(ticks_of(v_load(keys + i)), ticks_of(v_load(keys + i - 1)));
        const vec after =
            v_sub(ticks_of(v_load(keys + i + planes)), ticks_of(v_load(keys + i + planes - 1)));
        clusters photon;
        vec position, bin;
        unsigned lone = can_match & (unsigned)(ahead & ahead >> 1 & ahead >> (planes - 1)) &
                        m_bits(v_greater(v_min(before, after), apart));
        lone &= match_groups(list, i, &rule, planes, &photon, &position);
        taken |= (uint64_t)lone | (uint64_t)lone << 1 | (uint64_t)lone << (planes - 1);
        cut_lanes(&lone, place_clusters(t, &photon, position, &spread, &bin),
                  &sum.of[GEM_OUT_OF_RANGE]);
        sum.of[GEM_ACCEPTED] += v_compress(t->bins + sum.of[GEM_ACCEPTED], bin, lone);
        crowded += v_compress(list->crowded + crowded, indices_from(i), *passed & ~(unsigned)taken);
    }
    add_tally(t, scan, &sum);
    return crowded;
}

static void match_strips(tile *t, tile_strips *list, int32_t count, gem_local_scan *local) {
    const int32_t crowded = local->scan->rule.readout.layout == GEM_XYU
                                ? take_lone_photons(t, list, count, local->scan, 3)
                                : take_lone_photons(t, list, count, local->scan, 2);
    gem_strip_cluster *room = gem_strips_extend(local->sifted, (size_t)crowded);
    for (int32_t n = 0; room && n < crowded; n++) {
        const int32_t i = list->crowded[n];
        room[n] = gem_strip_cluster_at(time_of(t, list->key_space[LANES + i]),
                                       (uint32_t)list->charges[i], (uint32_t)list->planes[i],
                                       (uint32_t)list->sixteenths[i], (uint32_t)list->bins[i]);
    }
}

#endif

#include "core/match.h"

#include "base/array.h"
#include "base/error.h"

enum { LISTS = GEM_MOST_PLANES + 1 };

GEM_INLINE void enter(gem_entrant *entrant) {
    entrant->candidates = (uint8_t)(entrant->candidates << 1 | 1);
}

/* Shortening the pauses changes no outcome, and keeps the times far from overflowing. */
static gem_status divide_by_plane(gem_match *match, const gem_rule *rule,
                                  const gem_strip_cluster *clusters, size_t count) {
    const gem_matching *matching = &rule->matching;
    gem_entrant *memory =
        count < UINT32_MAX
            ? gem_array_with_room(match->memory, LISTS * (count + 1), &match->room, sizeof *memory)
            : NULL;
    if (!memory)
        return gem_fail_memory();
    match->memory = memory;
    gem_entrant *ends[LISTS];
    for (size_t plane = 0; plane < LISTS; plane++)
        ends[plane] = match->planes[plane] = memory + plane * (count + 1);
    const int64_t delays[LISTS] = {matching->delays[0], matching->delays[1], matching->delays[2]};
    const uint64_t pause = gem_matching_reach(matching, GEM_MOST_PLANES) + 1;
    uint64_t previous = 0;
    int64_t time = 0;
    for (uint32_t i = 0; i < count; i++) {
        const gem_strip_cluster own = clusters[i];
        time += (int64_t)GEM_MIN(own.time - previous, pause);
        previous = own.time;
        *ends[own.plane]++ = (gem_entrant){.time = time + delays[own.plane],
                                           .charge = own.charge,
                                           .sixteenths = (int32_t)own.sixteenths,
                                           .index = i,
                                           .bin = own.bin};
    }
    for (size_t plane = 0; plane < LISTS; plane++)
        *ends[plane] = (gem_entrant){.time = INT64_MAX, .index = UINT32_MAX};
    return GEM_OK;
}

/* Makes a candidate of the pair with each U cluster that suits. None before `u` is late enough. */
GEM_INLINE void seek_third(const gem_match *match, const gem_matching *matching, gem_entrant *x,
                           gem_entrant *y, gem_entrant *u) {
    const int64_t first = GEM_MAX(x->time, y->time) - matching->max_gap,
                  last = GEM_MIN(x->time, y->time) + matching->max_gap;
    for (; u->time <= last; u++)
        if (gem_matching_strips_agree(matching, x->sixteenths, y->sixteenths, u->sixteenths) &&
            u->time >= first && gem_matching_charges_agree(matching, u->charge, x->charge) &&
            gem_matching_charges_agree(matching, u->charge, y->charge)) {
            enter(x), enter(y), enter(u);
            x->partners[0] = (uint32_t)(y - match->planes[1]);
            x->partners[1] = (uint32_t)(u - match->planes[2]);
        }
}

GEM_INLINE void seek_candidates(const gem_match *match, gem_matching matching, bool has_u) {
    gem_entrant *first_y = match->planes[1], *first_u = match->planes[2];
    for (gem_entrant *x = match->planes[0]; x->time < INT64_MAX; x++) {
        const int64_t first = x->time - matching.max_gap, last = x->time + matching.max_gap;
        while (first_y->time < first)
            first_y++;
        while (has_u && first_u->time < first)
            first_u++;
        for (gem_entrant *y = first_y; y->time <= last; y++) {
            if (!gem_matching_charges_agree(&matching, x->charge, y->charge))
                continue;
            if (has_u) {
                seek_third(match, &matching, x, y, first_u);
            } else {
                enter(x), enter(y);
                x->partners[0] = (uint32_t)(y - match->planes[1]);
            }
        }
    }
}

GEM_INLINE void find_photons(const gem_match *match, const gem_matching *matching, bool has_u) {
    seek_candidates(match, *matching, has_u);
    for (gem_entrant *x = match->planes[0]; x->time < INT64_MAX; x++) {
        gem_entrant *y = &match->planes[1][x->partners[0]];
        gem_entrant *u = has_u ? &match->planes[2][x->partners[1]] : y;
        if ((x->candidates == 1) & ((y->candidates | u->candidates) == 1))
            x->is_in_photon = y->is_in_photon = u->is_in_photon = true;
    }
}

gem_status gem_match_clusters(gem_match *match, const gem_rule *rule,
                              const gem_strip_cluster *clusters, size_t count) {
    GEM_TRY(divide_by_plane(match, rule, clusters, count));
    if (rule->readout.layout == GEM_XYU)
        find_photons(match, &rule->matching, true);
    else
        find_photons(match, &rule->matching, false);
    return GEM_OK;
}

#include "core/strips.h"

#include <string.h>

#include "base/array.h"
#include "base/error.h"

gem_strip_cluster *gem_strips_extend(gem_strips *strips, size_t more) {
    gem_strip_cluster *of =
        gem_array_with_room(strips->of, strips->count + more, &strips->room, sizeof *of);
    strips->lacks_memory |= !of;
    if (!of)
        return NULL;
    strips->of = of;
    strips->count += more;
    return of + strips->count - more;
}

void gem_strips_add(gem_strips *strips, const gem_strip_cluster *more, size_t count) {
    gem_strip_cluster *room = count ? gem_strips_extend(strips, count) : NULL;
    if (room)
        memcpy(room, more, count * sizeof *more);
}

gem_counter gem_strips_judge(gem_strips *strips, const gem_rule *rule, const gem_cluster *cluster) {
    const gem_counter outcome = gem_cuts_apply(&rule->cuts, cluster);
    gem_strip_cluster *room = outcome == GEM_ACCEPTED ? gem_strips_extend(strips, 1) : NULL;
    if (room)
        *room = gem_strip_cluster_of(rule, cluster);
    return outcome;
}

static int by_time(const void *left, const void *right) {
    const gem_strip_cluster *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

/* Moves the clusters that come after later ones to `late`, unless their places are near. Returns
 * how many stay, which are then in order. */
static size_t take_out_late(gem_strips *strips, gem_strips *late) {
    enum { NEAR = 8 };
    gem_strip_cluster *of = strips->of;
    size_t kept = GEM_MIN(strips->count, 1);
    while (kept < strips->count && of[kept - 1].time <= of[kept].time)
        kept++;
    for (size_t i = kept, count = strips->count; i < count; i++) {
        const gem_strip_cluster own = of[i];
        if (kept > NEAR && of[kept - NEAR].time > own.time) {
            gem_strips_add(late, of + i, 1);
            continue;
        }
        size_t place = kept++;
        for (; place && of[place - 1].time > own.time; place--)
            of[place] = of[place - 1];
        of[place] = own;
    }
    return kept;
}

gem_status gem_strips_merge(gem_strips *strips, gem_strips *few) {
    if (strips->count < few->count) {
        const gem_strips many = *few;
        *few = *strips;
        *strips = many;
    }
    size_t own = strips->count;
    const bool has_room = !few->count || gem_strips_extend(strips, few->count);
    for (size_t i = has_room ? few->count : 0; i-- > 0;) {
        gem_strip_cluster *of = strips->of;
        const size_t earlier = gem_strips_before(of, own, few->of[i].time);
        memmove(of + earlier + i + 1, of + earlier, (own - earlier) * sizeof *of);
        of[earlier + i] = few->of[i];
        own = earlier;
    }
    const bool lacks_memory = strips->lacks_memory || few->lacks_memory;
    strips->lacks_memory = few->lacks_memory = false;
    few->count = 0;
    return lacks_memory ? gem_fail_memory() : GEM_OK;
}

gem_status gem_strips_sort(gem_strips *strips) {
    gem_strips late = {0};
    strips->count = take_out_late(strips, &late);
    if (late.count)
        qsort(late.of, late.count, sizeof *late.of, by_time);
    const gem_status status = gem_strips_merge(strips, &late);
    free(late.of);
    return status;
}

size_t gem_strips_before(const gem_strip_cluster *clusters, size_t count, gem_u128 time) {
    size_t low = 0;
    while (low < count) {
        const size_t middle = low + (count - low) / 2;
        if (clusters[middle].time < time)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

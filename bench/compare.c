#include "bench/compare.h"

#include <math.h>
#include <string.h>

static const double significance = 0.05;

gem_comparison gem_compare_entries(const gem_entry *old, const gem_entry *new, double min_effect) {
    const gem_values before = {old->ns, old->count}, after = {new->ns, new->count};
    const double p_slower = gem_mann_whitney(before, 1, after),
                 p_faster = gem_mann_whitney(after, 1, before);
    gem_comparison result = {GEM_UNCLEAR, new->time.median / old->time.median - 1,
                             fmin(2 * fmin(p_slower, p_faster), 1)};
    if (result.p < significance && fabs(result.change) >= min_effect)
        result.verdict = result.change < 0 ? GEM_FASTER : GEM_SLOWER;
    else if (gem_mann_whitney(before, 1 - min_effect, after) < significance &&
             gem_mann_whitney(after, 1 / (1 + min_effect), before) < significance)
        result.verdict = GEM_SAME;
    return result;
}

static bool has_axes_of(const gem_summary *summary, const gem_entry *entry,
                        const gem_entry *other) {
    const json_t *settings = json_object_get(summary->context, "settings");
    const char *axis;
    json_t *wanted;
    json_object_foreach(other->axes, axis, wanted) {
        const json_t *value = json_object_get(entry->axes, axis);
        if (!json_equal(wanted, value ? value : json_object_get(settings, axis)) &&
            (value || strcmp(axis, "fraction") != 0 || json_number_value(wanted) != 1))
            return false;
    }
    return true;
}

const gem_entry *gem_compare_match(const gem_summary *own, const gem_entry *entry,
                                   const gem_summary *other) {
    for (const gem_entry *found = other->entries; found < other->entries + other->count; found++)
        if (!strcmp(found->backend, entry->backend) && has_axes_of(own, entry, found) &&
            has_axes_of(other, found, entry))
            return found;
    return NULL;
}

#include "bench/compare.h"

#include <math.h>
#include <string.h>

const char *const gem_verdict_names[GEM_VERDICTS] = {"faster", "slower", "same", "unclear"};

static const double significance = 0.05;

static double log_spread(const gem_entry *entry) {
    return log(entry->time.upper / entry->time.lower);
}

gem_comparison gem_compare_entries(const gem_entry *old, const gem_entry *new, double min_effect,
                                   double drift) {
    const gem_values before = {old->ns, old->count}, after = {new->ns, new->count};
    const double p_slower = gem_mann_whitney(before, 1, after),
                 p_faster = gem_mann_whitney(after, 1, before);
    /* The least p that so many samples can give. It is found by scaling the old samples to zero,
     * which puts all of them below all the new ones. */
    const double least_p = 2 * gem_mann_whitney(before, 0, after);
    gem_comparison result = {.verdict = GEM_UNCLEAR,
                             .change = log(new->time.median) - log(old->time.median),
                             .p = fmin(2 * fmin(p_slower, p_faster), 1),
                             .too_few_samples = least_p >= significance};
    /* On a busy host, neighbouring samples are slowed together, which makes the test find
     * significance too easily. So a change must also exceed the spread of both entries. */
    const double least_change = fmax(log1p(min_effect), log_spread(old) + log_spread(new));
    const bool host_explains = drift * result.change > 0 && fabs(drift) >= fabs(result.change);
    if (result.p < significance && fabs(result.change) >= least_change && !host_explains)
        result.verdict = result.change < 0 ? GEM_FASTER : GEM_SLOWER;
    else if (!result.too_few_samples &&
             gem_mann_whitney(before, 1 / (1 + min_effect), after) < significance &&
             gem_mann_whitney(after, 1 / (1 + min_effect), before) < significance)
        result.verdict = GEM_SAME;
    return result;
}

double gem_compare_drift(const gem_summary *old, const gem_summary *new, const char *ceiling) {
    const double before = gem_ceilings_rate(json_object_get(old->context, "ceilings"), ceiling);
    const double after = gem_ceilings_rate(json_object_get(new->context, "ceilings"), ceiling);
    return before > 0 && after > 0 ? log(before) - log(after) : 0;
}

bool gem_compare_inputs_differ(const gem_entry *old, const gem_entry *new) {
    return strcmp(gem_json_string_at(old->typical, "input_digest"),
                  gem_json_string_at(new->typical, "input_digest")) != 0;
}

bool gem_compare_answers_differ(const gem_entry *old, const gem_entry *new) {
    const json_t *counters = json_object_get(new->typical, "counters");
    const char *name;
    json_t *before;
    json_object_foreach(json_object_get(old->typical, "counters"), name, before) {
        const json_t *after = json_object_get(counters, name);
        if (after && json_number_value(after) != json_number_value(before))
            return true;
    }
    return strcmp(gem_json_string_at(old->typical, "digest"),
                  gem_json_string_at(new->typical, "digest")) != 0;
}

/* Numbers are compared by value, so "1e6" is the same as "1000000". */
static bool same_value(const json_t *a, const json_t *b) {
    gem_decimal x, y;
    return json_equal(a, b) || (json_is_string(a) && json_is_string(b) &&
                                gem_parse_decimal(json_string_value(a), &x) == GEM_OK &&
                                gem_parse_decimal(json_string_value(b), &y) == GEM_OK &&
                                !strcmp(gem_format_decimal(x).text, gem_format_decimal(y).text));
}

static bool has_axes_of(const gem_summary *summary, const gem_entry *entry,
                        const gem_entry *other) {
    const json_t *settings = json_object_get(summary->context, "settings");
    const char *axis;
    json_t *wanted;
    json_object_foreach(other->axes, axis, wanted) {
        const json_t *value = json_object_get(entry->axes, axis);
        if (!same_value(wanted, value ? value : json_object_get(settings, axis)) &&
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

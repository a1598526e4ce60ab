#include <math.h>
#include <string.h>

#include "bench/compare.h"
#include "cli/cli.h"

enum { FAIL_ON_REGRESSION = CLI_OWN_KEYS, MIN_EFFECT };

typedef struct comparer {
    const char *paths[2];
    bool fail_on_regression;
    double min_effect;
    gem_summary old, new;
} comparer;

static const struct argp_option options[] = {
    {"fail-on-regression", FAIL_ON_REGRESSION, 0, 0, "Exit with 1 if any configuration is slower",
     0},
    {"min-effect", MIN_EFFECT, "PERCENT", 0, "The least change that counts; default 5", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    comparer *self = state->input;
    gem_decimal percent = {0, 0};
    switch (key) {
    case FAIL_ON_REGRESSION:
        self->fail_on_regression = true;
        break;
    case MIN_EFFECT:
        cli_require(state, "--min-effect", gem_parse_decimal(argument, &percent));
        self->min_effect = gem_decimal_to_double(percent) / 100;
        if (self->min_effect >= 1)
            argp_error(state, "--min-effect must be below 100");
        break;
    case ARGP_KEY_ARG:
        if (state->arg_num >= 2)
            return ARGP_ERR_UNKNOWN;
        self->paths[state->arg_num] = argument;
        break;
    case ARGP_KEY_END:
        if (state->arg_num < 2)
            argp_error(state, "two results are needed");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static bool rows_differ(const gem_entry *old, const gem_entry *new, const char *key) {
    return strcmp(gem_json_string_at(old->typical, key), gem_json_string_at(new->typical, key)) !=
           0;
}

static double rate_of(const json_t *ceiling) {
    return gem_json_number_at(ceiling, "bytes") / gem_json_number_at(ceiling, "real_time");
}

static void warn_of_contexts(const comparer *self) {
    const gem_label old_host = gem_summary_host(&self->old),
                    new_host = gem_summary_host(&self->new);
    if (strcmp(old_host.text, new_host.text) != 0)
        cli_warn("the hosts differ: '%s' and '%s'", old_host.text, new_host.text);
    const char *ceiling;
    json_t *before;
    json_object_foreach(json_object_get(self->old.context, "ceilings"), ceiling, before) {
        const json_t *after =
            json_object_get(json_object_get(self->new.context, "ceilings"), ceiling);
        const double change = after ? rate_of(after) / rate_of(before) - 1 : 0;
        if (fabs(change) > 2 * self->min_effect)
            cli_warn("the host itself changed: its ceiling %s is at %+.0f %%", ceiling,
                     100 * change);
    }
    for (int i = 0; i < 2; i++) {
        const gem_summary *summary = i ? &self->new : &self->old;
        if (gem_summary_is_incomplete(summary))
            cli_warn("%s is incomplete", self->paths[i]);
        if (!strcmp(gem_json_string_at(summary->context, "library_build_type"), "debug"))
            cli_warn("%s comes from a debug build", self->paths[i]);
    }
}

static void print_unmatched(const gem_summary *own, const gem_summary *other, const char *path) {
    for (const gem_entry *entry = own->entries; entry < own->entries + own->count; entry++)
        if (!gem_compare_match(own, entry, other))
            printf("only in %s: %s\n", path, gem_entry_label(entry, NULL).text);
}

static gem_status compare(comparer *self) {
    static const char *const verdicts[GEM_VERDICTS] = {"faster", "slower", "same", "unclear"};
    GEM_TRY(gem_summary_read(self->paths[0], &self->old));
    GEM_TRY(gem_summary_read(self->paths[1], &self->new));
    warn_of_contexts(self);
    size_t matched = 0, slower = 0, other_input = 0, other_answer = 0;
    for (const gem_entry *new = self->new.entries; new < self->new.entries + self->new.count;
         new ++) {
        const gem_entry *old = gem_compare_match(&self->new, new, &self->old);
        if (!old)
            continue;
        if (matched++ == 0)
            printf("%-8s %9s %9s %8s %8s  %s\n", "verdict", "old ms", "new ms", "change", "p",
                   "configuration");
        const bool repeated =
            !strcmp(gem_summary_host(&self->old).text, gem_summary_host(&self->new).text) &&
            !rows_differ(old, new, "digest") && old->floor.ceiling && new->floor.ceiling;
        const gem_comparison found = gem_compare_entries(
            old, new, self->min_effect, repeated ? new->floor.ns / old->floor.ns - 1 : 0);
        printf("%-8s %9s %9s %+7.1f%% %8.2g  %s\n", verdicts[found.verdict],
               gem_format_rounded(old->time.median * 1e-6).text,
               gem_format_rounded(new->time.median * 1e-6).text, 100 * found.change, found.p,
               gem_entry_label(new, NULL).text);
        slower += found.verdict == GEM_SLOWER;
        other_input += rows_differ(old, new, "input_digest");
        other_answer += !rows_differ(old, new, "input_digest") && rows_differ(old, new, "digest");
        if (old->count + new->count < 8)
            cli_warn("%s has too few samples for any change to be significant",
                     gem_entry_label(new, NULL).text);
    }
    print_unmatched(&self->old, &self->new, self->paths[0]);
    print_unmatched(&self->new, &self->old, self->paths[1]);
    if (other_input)
        cli_warn("the inputs differ in %zu of %zu configurations", other_input, matched);
    if (other_answer)
        cli_warn("the histograms differ, and so the settings, in %zu of %zu configurations",
                 other_answer, matched);
    if (!matched)
        return gem_fail(GEM_FAILED, "the results have no configuration in common");
    if (slower && self->fail_on_regression)
        return gem_fail(GEM_FAILED, "%zu of %zu configurations got slower", slower, matched);
    return GEM_OK;
}

gem_status cli_compare(int argc, char **argv) {
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "OLD.json NEW.json",
        .doc = "Say of each configuration whether it is faster, slower, the same or unclear, by a "
               "Mann-Whitney test and a minimum effect."};
    comparer self = {.min_effect = 0.05};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? compare(&self) : gem_fail_memory();
    gem_summary_release(&self.old);
    gem_summary_release(&self.new);
    return status;
}

#include <math.h>
#include <string.h>

#include "bench/compare.h"
#include "cli/cli.h"

enum { FAIL_ON_REGRESSION = CLI_OWN_KEYS, STRICT, MIN_EFFECT };

typedef struct comparer {
    const char *paths[2];
    bool fail_on_regression, strict;
    double min_effect;
    gem_summary old, new;
    size_t matched, slower, other_input, other_answer, too_few_samples; /* configurations */
} comparer;

static const struct argp_option options[] = {
    {"fail-on-regression", FAIL_ON_REGRESSION, 0, 0,
     "Exit with 1 if any configuration is slower, or gives another histogram", 0},
    {"strict", STRICT, 0, 0,
     "The same, and also if one has vanished, or has too few samples to judge", 0},
    {"min-effect", MIN_EFFECT, "PERCENT", 0, "The least change that counts; default 5", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    comparer *self = state->input;
    gem_decimal percent = {0, 0};
    switch (key) {
    case STRICT:
    case FAIL_ON_REGRESSION:
        self->strict |= key == STRICT;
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

static bool inputs_differ(const gem_entry *old, const gem_entry *new) {
    return strcmp(gem_json_string_at(old->typical, "input_digest"),
                  gem_json_string_at(new->typical, "input_digest")) != 0;
}

/* The logarithm of a ceiling's new time for a byte over its old one; 0 unless both measured it. */
static double drift_of(const comparer *self, const char *ceiling) {
    const double before =
                     gem_ceilings_rate(json_object_get(self->old.context, "ceilings"), ceiling),
                 after = gem_ceilings_rate(json_object_get(self->new.context, "ceilings"), ceiling);
    return before > 0 && after > 0 ? log(before) - log(after) : 0;
}

static void warn_of_contexts(const comparer *self) {
    const gem_label old_host = gem_summary_host(&self->old),
                    new_host = gem_summary_host(&self->new);
    if (strcmp(old_host.text, new_host.text) != 0)
        cli_warn("the hosts differ: '%s' and '%s'", old_host.text, new_host.text);
    const char *ceiling;
    json_t *before;
    json_object_foreach(json_object_get(self->old.context, "ceilings"), ceiling, before) {
        const double drift = drift_of(self, ceiling);
        if (fabs(drift) > log1p(2 * self->min_effect))
            cli_warn("the host itself changed: its ceiling %s is at %+.0f %%", ceiling,
                     100 * expm1(-drift));
    }
    for (int i = 0; i < 2; i++) {
        const gem_summary *summary = i ? &self->new : &self->old;
        if (gem_summary_is_incomplete(summary))
            cli_warn("%s is incomplete", self->paths[i]);
        if (!strcmp(gem_json_string_at(summary->context, "library_build_type"), "debug"))
            cli_warn("%s comes from a debug build", self->paths[i]);
    }
}

static size_t print_unmatched(const gem_summary *own, const gem_summary *other, const char *path) {
    size_t count = 0;
    for (const gem_entry *entry = own->entries; entry < own->entries + own->count; entry++)
        if (!gem_compare_match(own, entry, other)) {
            printf("only in %s: %s\n", path, gem_entry_label(entry, NULL).text);
            count++;
        }
    return count;
}

static void compare_pair(comparer *self, const gem_entry *old, const gem_entry *new) {
    static const char *const verdicts[GEM_VERDICTS] = {"faster", "slower", "same", "unclear"};
    if (self->matched++ == 0)
        printf("%-8s %9s %9s %8s %8s  %s\n", "verdict", "old ms", "new ms", "change", "p",
               "configuration");
    const gem_label label = gem_entry_label(new, NULL);
    const bool other_answer = gem_compare_answers_differ(old, new);
    const bool repeated =
        !strcmp(gem_summary_host(&self->old).text, gem_summary_host(&self->new).text) &&
        !other_answer && old->floor.ceiling && new->floor.ceiling &&
        !strcmp(old->floor.ceiling, new->floor.ceiling);
    const gem_comparison found = gem_compare_entries(
        old, new, self->min_effect, repeated ? drift_of(self, new->floor.ceiling) : 0);
    printf("%-8s %9s %9s %+7.1f%% %8.2g  %s%s\n", verdicts[found.verdict],
           gem_format_rounded(old->time.median * 1e-6).text,
           gem_format_rounded(new->time.median * 1e-6).text, 100 * expm1(found.change), found.p,
           label.text, other_answer ? "; another result" : "");
    if (found.too_few_samples)
        cli_warn("%s has too few samples for any change to be significant", label.text);
    self->slower += found.verdict == GEM_SLOWER;
    self->other_input += inputs_differ(old, new);
    self->other_answer += other_answer;
    self->too_few_samples += found.too_few_samples;
}

/* Names every reason to fail, so that mending one does not bring up the next. */
static gem_status judge(const comparer *self, size_t vanished) {
    const struct {
        size_t count, of;
        const char *what;
    } faults[] = {
        {self->other_answer, self->matched, "gave another histogram or other counters"},
        {self->slower, self->matched, "got slower"},
        {self->strict ? vanished : 0, self->old.count, "vanished"},
        {self->strict ? self->too_few_samples : 0, self->matched, "have too few samples"}};
    char text[GEM_MESSAGE_BYTES] = "";
    for (size_t i = 0; i < GEM_COUNT(faults); i++)
        if (faults[i].count)
            snprintf(text + strlen(text), sizeof text - strlen(text),
                     "%s%zu of %zu configurations %s", *text ? "; " : "", faults[i].count,
                     faults[i].of, faults[i].what);
    return *text ? gem_fail(GEM_FAILED, "%s", text) : GEM_OK;
}

static gem_status compare(comparer *self) {
    GEM_TRY(gem_summary_read(self->paths[0], &self->old));
    GEM_TRY(gem_summary_read(self->paths[1], &self->new));
    warn_of_contexts(self);
    for (size_t i = 0; i < self->new.count; i++) {
        const gem_entry *old = gem_compare_match(&self->new, &self->new.entries[i], &self->old);
        if (old)
            compare_pair(self, old, &self->new.entries[i]);
    }
    const size_t vanished = print_unmatched(&self->old, &self->new, self->paths[0]);
    print_unmatched(&self->new, &self->old, self->paths[1]);
    if (self->other_input)
        cli_warn("the inputs differ in %zu of %zu configurations", self->other_input,
                 self->matched);
    if (!self->matched)
        return gem_fail(GEM_FAILED, "the results have no configuration in common");
    if (self->fail_on_regression)
        return judge(self, vanished);
    if (self->other_answer)
        cli_warn("the histograms or the counters differ in %zu of %zu configurations",
                 self->other_answer, self->matched);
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

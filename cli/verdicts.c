#include "cli/verdicts.h"

#include <string.h>

enum { FAIL_ON_REGRESSION = CLI_OWN_KEYS, STRICT, MIN_EFFECT };

static const struct argp_option options[] = {
    {"fail-on-regression", FAIL_ON_REGRESSION, 0, 0,
     "Exit with 1 if any configuration is slower, or gives another histogram", 0},
    {"strict", STRICT, 0, 0,
     "The same, and also if one has vanished, or has too few samples to judge", 0},
    {"min-effect", MIN_EFFECT, "PERCENT", 0, "The least change that counts; default 5", 0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    cli_verdicts *self = state->input;
    gem_decimal percent = {0, 0};
    switch (key) {
    case ARGP_KEY_INIT:
        self->min_effect = GEM_USUAL_MIN_EFFECT;
        return 0;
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
    default:
        return ARGP_ERR_UNKNOWN;
    }
    self->is_given = true;
    return 0;
}

const struct argp cli_verdicts_argp = {.options = options, .parser = parse};

const char *cli_verdicts_add(cli_verdicts *self, const gem_entry *old, const gem_entry *new,
                             gem_verdict verdict, bool is_unjudged) {
    const bool other_answer = gem_compare_answers_differ(old, new);
    self->matched++;
    self->slower += verdict == GEM_SLOWER;
    self->other_input += gem_compare_inputs_differ(old, new);
    self->other_answer += other_answer;
    self->unjudged += is_unjudged;
    return other_answer ? "; another result" : "";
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

/* Names every reason to fail, so that mending one does not bring up the next. */
static gem_status judge(const cli_verdicts *self, size_t vanished, size_t old_count) {
    const struct {
        size_t count, of;
        const char *what;
    } faults[] = {{self->other_answer, self->matched, "gave another histogram or other counters"},
                  {self->slower, self->matched, "got slower"},
                  {self->strict ? vanished : 0, old_count, "vanished"},
                  {self->strict ? self->unjudged : 0, self->matched, "have too few samples"}};
    char text[GEM_MESSAGE_BYTES] = "";
    for (size_t i = 0; i < GEM_COUNT(faults); i++)
        if (faults[i].count)
            snprintf(text + strlen(text), sizeof text - strlen(text),
                     "%s%zu of %zu configurations %s", *text ? "; " : "", faults[i].count,
                     faults[i].of, faults[i].what);
    return *text ? gem_fail(GEM_FAILED, "%s", text) : GEM_OK;
}

gem_status cli_verdicts_finish(const cli_verdicts *self, const gem_summary *old,
                               const char *old_name, const gem_summary *new, const char *new_name) {
    const size_t vanished = print_unmatched(old, new, old_name);
    print_unmatched(new, old, new_name);
    if (self->other_input)
        cli_warn("the inputs differ in %zu of %zu configurations", self->other_input,
                 self->matched);
    if (!self->matched)
        return gem_fail(GEM_FAILED, "the results have no configuration in common");
    if (self->fail_on_regression)
        return judge(self, vanished, old->count);
    if (self->other_answer)
        cli_warn("the histograms or the counters differ in %zu of %zu configurations",
                 self->other_answer, self->matched);
    return GEM_OK;
}

#include <math.h>
#include <string.h>

#include "cli/verdicts.h"

typedef struct comparer {
    const char *paths[2];
    cli_verdicts verdicts;
    gem_summary old, new;
} comparer;

static error_t parse(int key, char *argument, struct argp_state *state) {
    comparer *self = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &self->verdicts;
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

static void warn_of_contexts(const comparer *self) {
    const gem_label old_host = gem_summary_host(&self->old),
                    new_host = gem_summary_host(&self->new);
    if (strcmp(old_host.text, new_host.text) != 0)
        cli_warn("the hosts differ: '%s' and '%s'", old_host.text, new_host.text);
    const char *ceiling;
    json_t *before;
    json_object_foreach(json_object_get(self->old.context, "ceilings"), ceiling, before) {
        const double drift = gem_compare_drift(&self->old, &self->new, ceiling);
        if (fabs(drift) > log1p(2 * self->verdicts.min_effect))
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

static void compare_pair(comparer *self, const gem_entry *old, const gem_entry *new) {
    if (!self->verdicts.matched)
        printf("%-8s %9s %9s %8s %8s  %s\n", "verdict", "old ms", "new ms", "change", "p",
               "configuration");
    const gem_label label = gem_entry_label(new, NULL);
    const bool other_answer = gem_compare_answers_differ(old, new);
    const bool repeated =
        !strcmp(gem_summary_host(&self->old).text, gem_summary_host(&self->new).text) &&
        !other_answer && old->floor.ceiling && new->floor.ceiling &&
        !strcmp(old->floor.ceiling, new->floor.ceiling);
    const gem_comparison found = gem_compare_entries(
        old, new, self->verdicts.min_effect,
        repeated ? gem_compare_drift(&self->old, &self->new, new->floor.ceiling) : 0);
    printf("%-8s %9s %9s %+7.1f%% %8.2g  %s%s\n", gem_verdict_names[found.verdict],
           gem_format_rounded(old->time.median * 1e-6).text,
           gem_format_rounded(new->time.median * 1e-6).text, 100 * expm1(found.change), found.p,
           label.text,
           cli_verdicts_add(&self->verdicts, old, new, found.verdict, found.too_few_samples));
    if (found.too_few_samples)
        cli_warn("%s has too few samples for any change to be significant", label.text);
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
    return cli_verdicts_finish(&self->verdicts, &self->old, self->paths[0], &self->new,
                               self->paths[1]);
}

gem_status cli_compare(int argc, char **argv) {
    static const struct argp_child children[] = {{.argp = &cli_verdicts_argp}, {0}};
    static const struct argp argp = {
        .parser = parse,
        .args_doc = "OLD.json NEW.json",
        .doc = "Say of each configuration whether it is faster, slower, the same or unclear, by a "
               "Mann-Whitney test and a minimum effect.",
        .children = children};
    comparer self = {0};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? compare(&self) : gem_fail_memory();
    gem_summary_release(&self.old);
    gem_summary_release(&self.new);
    return status;
}

/* What `compare` and `bench --against` share: their options, and when they fail. */
#ifndef GEM_CLI_VERDICTS_H
#define GEM_CLI_VERDICTS_H

#include "bench/compare.h"
#include "cli/cli.h"

typedef struct cli_verdicts {
    bool is_given, fail_on_regression, strict;
    double min_effect;
    size_t matched, slower, other_input, other_answer, unjudged; /* configurations */
} cli_verdicts;

/* --fail-on-regression, --strict and --min-effect, as an argp child whose input is a zeroed
 * cli_verdicts. */
extern const struct argp cli_verdicts_argp;

/* Counts one configuration, and gives what to print after its name. */
const char *cli_verdicts_add(cli_verdicts *self, const gem_entry *old, const gem_entry *new,
                             gem_verdict verdict, bool is_unjudged);

/* Lists the configurations that only one side has, warns, and fails if the options say so. */
gem_status cli_verdicts_finish(const cli_verdicts *self, const gem_summary *old,
                               const char *old_name, const gem_summary *new, const char *new_name);

#endif

/* Two builds of gemsxr take turns at one benchmark. Noise between processes is larger than that
 * within one, so each turn is a fresh process, and a round of two turns gives one ratio for each
 * configuration. Only the command line and the result file are asked of the other build. */
#ifndef GEM_BENCH_GATE_H
#define GEM_BENCH_GATE_H

#include "bench/compare.h"
#include "gen/generate.h"

enum { GEM_MOST_ROUNDS = 1000 };

typedef struct gem_gate_row {
    gem_verdict verdict;
    gem_centre change; /* the logarithm of this build's time over the other's */
    size_t rounds;     /* 0 if the other build lacks the configuration */
    double log_ratios[GEM_MOST_ROUNDS];
} gem_gate_row;

/* Start from zeroes and set the first group. Release it even after a failure. */
typedef struct gem_gate {
    const char *other;            /* the program */
    const char *const *arguments; /* of `bench`, without -o; NULL ends them */
    size_t fixed_rounds;          /* 0: until every verdict is settled, or the time is up */
    double min_effect;
    bool needs_verdicts; /* so too few fixed rounds are refused */
    gem_progress *progress;
    bool (*interrupted)(void);

    size_t rounds, least_rounds; /* the fewest that can give an interval */
    gem_summary own, others;     /* the first round's results */
    json_t *samples;             /* this build's, of all rounds */
    gem_gate_row *rows;          /* for each entry of `own` */
} gem_gate;

gem_status gem_gate_run(gem_gate *gate);

/* Sets the row's change and verdict. Returns whether more rounds could hardly alter the verdict.
 * `chance` and `scratch` are as for gem_centre_of. */
bool gem_gate_judge(gem_gate_row *row, double chance, double min_effect, double *scratch);

/* A result with this build's samples of all rounds, and the ratios in context.against. */
json_t *gem_gate_result(const gem_gate *gate, char *const *command_line);

void gem_gate_release(gem_gate *gate);

#endif

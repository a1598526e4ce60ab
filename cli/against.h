/* The two ends of `bench --against`: the arguments of each turn, and the verdicts. */
#ifndef GEM_CLI_AGAINST_H
#define GEM_CLI_AGAINST_H

#include "bench/gate.h"
#include "cli/verdicts.h"

/* The options of `bench` that each turn gets. It starts zeroed; release it even after a failure. */
typedef struct cli_turn {
    char **arguments; /* NULL ends them */
    size_t count, room;
    bool lacks_memory;
} cli_turn;

/* Adds one argument, in printf's manner. */
void cli_turn_add(cli_turn *turn, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds the settings and then the data, which must come last. */
gem_status cli_turn_finish(cli_turn *turn, const cli_layers *layers, const cli_data *named);

void cli_turn_release(cli_turn *turn);

gem_status cli_print_gate(const gem_gate *gate, cli_verdicts *verdicts);

#endif

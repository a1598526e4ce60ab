#include "cli/against.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void cli_turn_add(cli_turn *turn, const char *format, ...) {
    char **grown =
        gem_array_with_room(turn->arguments, turn->count + 1, &turn->room, sizeof *grown);
    va_list values;
    va_start(values, format);
    if (grown && vasprintf(&grown[turn->count], format, values) >= 0)
        grown[++turn->count] = NULL;
    else
        turn->lacks_memory = true;
    va_end(values);
    turn->arguments = grown ? grown : turn->arguments;
}

gem_status cli_turn_finish(cli_turn *turn, const cli_layers *layers, const cli_data *named) {
    for (size_t i = 0; i < layers->profile_count; i++)
        cli_turn_add(turn, "--profile=%s", layers->profiles[i]);
    for (size_t i = 0; i < layers->set_count; i++)
        cli_turn_add(turn, "--set=%s=%s", layers->keys[i], layers->values[i]);
    if (named->flags & GEM_ALLOW_TRUNCATED)
        cli_turn_add(turn, "--allow-truncated");
    cli_turn_add(turn, "--");
    for (size_t i = 0; i < named->count; i++)
        cli_turn_add(turn, "%s", named->paths[i]);
    return turn->lacks_memory ? gem_fail_memory() : GEM_OK;
}

void cli_turn_release(cli_turn *turn) {
    for (size_t i = 0; i < turn->count; i++)
        free(turn->arguments[i]);
    free(turn->arguments);
}

gem_status cli_print_gate(const gem_gate *gate, cli_verdicts *verdicts) {
    const json_t *theirs = gate->others.context;
    printf("\nThis build's time over that of %s (%s, commit %.7s), from %zu round%s:\n",
           gate->other, gem_json_string_at(theirs, "version"), gem_json_string_at(theirs, "commit"),
           gate->rounds, gate->rounds == 1 ? "" : "s");
    printf("%-8s %6s  %-14s  %s\n", "verdict", "ratio", "interval", "configuration");
    for (size_t i = 0; i < gate->own.count; i++) {
        const gem_gate_row *row = &gate->rows[i];
        const gem_entry *mine = &gate->own.entries[i];
        const gem_entry *other = gem_compare_match(&gate->own, mine, &gate->others);
        if (other)
            printf(
                "%-8s %6.3f  %5.3f to %5.3f  %s%s\n", gem_verdict_names[row->verdict],
                exp(row->change.estimate), exp(row->change.low), exp(row->change.high),
                gem_entry_label(mine, NULL).text,
                cli_verdicts_add(verdicts, other, mine, row->verdict, row->verdict == GEM_UNCLEAR));
    }
    fflush(stdout);
    if (gate->rounds < gate->least_rounds)
        cli_warn("a verdict takes at least %zu rounds", gate->least_rounds);
    else if (verdicts->unjudged)
        cli_warn("%zu of %zu configurations are unclear; more rounds or a quieter host would tell",
                 verdicts->unjudged, verdicts->matched);
    if (!strcmp(gem_json_string_at(theirs, "library_build_type"), "debug"))
        cli_warn("%s is a debug build", gate->other);
    return cli_verdicts_finish(verdicts, &gate->others, gate->other, &gate->own, "this build");
}

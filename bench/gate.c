#include "bench/gate.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/system.h"

/* See "The verdict" in docs/gate.md. */
enum { USUAL_MOST_ROUNDS = 200 };
static const double false_alarms = 0.01, narrow_enough = 0.7, time_limit_ns = 600e9;

/* Where the turns leave their files. */
typedef struct desk {
    char folder[PATH_MAX - 32], result[PATH_MAX], unfinished[PATH_MAX], errors[PATH_MAX];
    const char **arguments;
    double *scratch;
} desk;

static gem_status open_desk(const gem_gate *gate, desk *place) {
    size_t count = 0;
    while (gate->arguments[count])
        count++;
    place->arguments = calloc(count + 5, sizeof *place->arguments);
    place->scratch = calloc(GEM_MOST_ROUNDS * (GEM_MOST_ROUNDS + 1) / 2, sizeof *place->scratch);
    /* The meters would only lengthen the turns. */
    if (!place->arguments || !place->scratch || setenv("GEMSXR_ENERGY", "0", 1) != 0)
        return gem_fail_memory();
    memcpy(place->arguments, (const char *[]){"gemsxr", "bench", "-o", place->result},
           4 * sizeof(char *));
    memcpy(place->arguments + 4, gate->arguments, count * sizeof(char *));
    snprintf(place->folder, sizeof place->folder, "%s/gemsxr-gate-XXXXXX", gem_scratch_folder());
    if (!mkdtemp(place->folder))
        return gem_fail(GEM_FAILED, "cannot create a folder in %s: %m", gem_scratch_folder());
    snprintf(place->result, PATH_MAX, "%s/turn.json", place->folder);
    snprintf(place->unfinished, PATH_MAX, "%s/turn.incomplete.json", place->folder);
    snprintf(place->errors, PATH_MAX, "%s/errors.txt", place->folder);
    return GEM_OK;
}

/* The folder stays if a turn has left the witness of a wrong result in it. */
static void close_desk(desk *place) {
    if (*place->result) {
        unlink(place->result);
        unlink(place->unfinished);
        unlink(place->errors);
        rmdir(place->folder);
    }
    free(place->arguments);
    free(place->scratch);
}

static int spawn(const desk *place, const char *program, pid_t *child) {
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return ENOMEM;
    const bool ready =
        !posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
        !posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, place->errors,
                                          O_WRONLY | O_CREAT | O_TRUNC, 0600);
    const int error = ready ? posix_spawnp(child, program, &actions, NULL,
                                           (char *const *)place->arguments, environ)
                            : ENOMEM;
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Passes on the end of what the turn complained of. */
static gem_status fail_turn(const desk *place, const char *who, int ending) {
    gem_mapping errors = {NULL, 0};
    gem_map_path(place->errors, &errors);
    const size_t shown = GEM_MIN(errors.size, GEM_MESSAGE_BYTES * 3 / 4);
    gem_error_set("%s %s %d%s%.*s", who, WIFEXITED(ending) ? "exited with" : "was ended by signal",
                  WIFEXITED(ending) ? WEXITSTATUS(ending) : WTERMSIG(ending), shown ? ":\n" : "",
                  shown ? (int)shown - 1 : 0,
                  shown ? (const char *)errors.bytes + errors.size - shown : "");
    gem_unmap(&errors);
    const int status = WIFEXITED(ending) ? WEXITSTATUS(ending) : GEM_FAILED;
    return status == GEM_INVALID || status == GEM_UNAVAILABLE ? (gem_status)status : GEM_FAILED;
}

static gem_status take_turn(const gem_gate *gate, const desk *place, bool is_own,
                            gem_summary *summary) {
    const char *who = is_own ? "this build" : gate->other;
    pid_t child;
    int ending;
    unlink(place->result);
    const int error = spawn(place, is_own ? "/proc/self/exe" : gate->other, &child);
    if (error)
        return gem_fail(GEM_INVALID, "cannot run %s: %s", who, strerror(error));
    if (TEMP_FAILURE_RETRY(waitpid(child, &ending, 0)) < 0)
        return gem_fail(GEM_FAILED, "cannot wait for %s: %m", who);
    if (gate->interrupted && gate->interrupted())
        return gem_fail(GEM_FAILED, "interrupted");
    if (ending != 0)
        return fail_turn(place, who, ending);
    json_t *result = json_load_file(place->result, 0, NULL);
    if (!result)
        return gem_fail(GEM_FAILED, "%s wrote no result; is it a gemsxr?", who);
    const gem_status status = gem_summary_make(result, who, summary);
    json_decref(result);
    return status;
}

/* A busy host only ever adds time, so a turn's fastest sample is its steadiest figure. A paced row
 * lasts as long as its input, and only its latency tells anything. */
static double figure_of(const gem_entry *entry) {
    const bool is_paced = gem_json_number_at(entry->axes, "speed") > 0 ||
                          gem_json_number_at(entry->axes, "gbits") > 0;
    return is_paced && entry->latency.p50 > 0 ? entry->latency.p50 : entry->ns[0];
}

static gem_status note_round(gem_gate *gate, const gem_summary *own, const gem_summary *others) {
    if (!gate->rows && !(gate->rows = calloc(own->count, sizeof *gate->rows)))
        return gem_fail_memory();
    for (size_t i = 0; i < gate->own.count; i++) {
        const gem_entry *mine = gem_compare_match(&gate->own, &gate->own.entries[i], own);
        const gem_entry *theirs = mine ? gem_compare_match(own, mine, others) : NULL;
        if (theirs)
            gate->rows[i].log_ratios[gate->rows[i].rounds++] =
                log(figure_of(mine) / figure_of(theirs));
    }
    const json_t *rows = json_object_get(own->result, "benchmarks");
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (gem_row_is_sample(json_array_get(rows, i)))
            gem_json_append(&gate->samples, json_incref(json_array_get(rows, i)));
    gate->rounds++;
    return gate->samples ? GEM_OK : gem_fail_memory();
}

/* The build that goes first alternates, so that a steady drift favours neither. */
static gem_status play_round(gem_gate *gate, const desk *place) {
    gem_summary later[2] = {{0}, {0}};
    gem_summary *own = gate->rounds ? &later[0] : &gate->own;
    gem_summary *others = gate->rounds ? &later[1] : &gate->others;
    const bool own_first = gate->rounds % 2;
    gem_status status = take_turn(gate, place, own_first, own_first ? own : others);
    if (status == GEM_OK)
        status = take_turn(gate, place, !own_first, own_first ? others : own);
    if (status == GEM_OK)
        status = note_round(gate, own, others);
    gem_summary_release(&later[0]);
    gem_summary_release(&later[1]);
    return status;
}

bool gem_gate_judge(gem_gate_row *row, double chance, double min_effect, double *scratch) {
    const double effect = log1p(min_effect);
    const gem_centre change = row->change =
        gem_centre_of(row->log_ratios, row->rounds, chance, scratch);
    const bool is_within = change.low > -effect && change.high < effect;
    const bool is_narrow = (change.high - change.low) / 2 <= narrow_enough * effect;
    row->verdict = change.low > 0 && change.estimate >= effect     ? GEM_SLOWER
                   : change.high < 0 && change.estimate <= -effect ? GEM_FASTER
                   : is_within || is_narrow                        ? GEM_SAME
                                                                   : GEM_UNCLEAR;
    return is_within || is_narrow || change.low > effect || change.high < -effect;
}

/* The configurations share the chance of a false alarm. */
static double chance_of(const gem_gate *gate) {
    return false_alarms / (double)gate->own.count;
}

static bool judge_all(const gem_gate *gate, const desk *place) {
    bool is_settled = true;
    for (gem_gate_row *row = gate->rows; row < gate->rows + gate->own.count; row++)
        if (row->rounds)
            is_settled &= gem_gate_judge(row, chance_of(gate), gate->min_effect, place->scratch);
    return is_settled;
}

static gem_status find_least_rounds(gem_gate *gate, const desk *place) {
    static const double zeros[GEM_MOST_ROUNDS];
    do
        gate->least_rounds++;
    while (isinf(gem_centre_of(zeros, gate->least_rounds, chance_of(gate), place->scratch).high));
    if (gate->needs_verdicts && gate->fixed_rounds && gate->fixed_rounds < gate->least_rounds)
        return gem_fail(GEM_INVALID,
                        "--fixed-rounds: a verdict on these configurations takes at least %zu",
                        gate->least_rounds);
    return GEM_OK;
}

static gem_status play(gem_gate *gate, const desk *place) {
    const size_t most = gate->fixed_rounds ? gate->fixed_rounds : USUAL_MOST_ROUNDS;
    const uint64_t began = gem_now_ns();
    while (gate->rounds < most) {
        GEM_TRY(play_round(gate, place));
        if (gate->rounds == 1)
            GEM_TRY(find_least_rounds(gate, place));
        if (gate->progress)
            gate->progress((double)gate->rounds / (double)most);
        if (!gate->fixed_rounds && gate->rounds >= gate->least_rounds && gate->rounds % 2 == 0 &&
            (judge_all(gate, place) || (double)(gem_now_ns() - began) > time_limit_ns))
            break;
    }
    judge_all(gate, place);
    return GEM_OK;
}

gem_status gem_gate_run(gem_gate *gate) {
    desk place = {0};
    gate->samples = json_array();
    gem_thread_unbind(); /* The turns inherit this thread's cores. */
    gem_status status = open_desk(gate, &place);
    if (status == GEM_OK)
        status = play(gate, &place);
    close_desk(&place);
    return status;
}

static json_t *ratio_of(double change) {
    return isfinite(change) ? json_real(exp(change)) : json_null();
}

static json_t *describe_rows(const gem_gate *gate) {
    json_t *rows = json_array();
    for (size_t i = 0; i < gate->own.count; i++) {
        const gem_gate_row *row = &gate->rows[i];
        if (row->rounds)
            gem_json_append(&rows,
                            json_pack("{ss so so so ss}", "name",
                                      gem_json_string_at(gate->own.entries[i].typical, "name"),
                                      "ratio", ratio_of(row->change.estimate), "low",
                                      ratio_of(row->change.low), "high", ratio_of(row->change.high),
                                      "verdict", gem_verdict_names[row->verdict]));
    }
    return rows;
}

/* Puts the samples of each configuration together, and numbers them anew. */
static json_t *gather_samples(const gem_gate *gate) {
    json_t *rows = json_array();
    for (const gem_entry *entry = gate->own.entries; entry < gate->own.entries + gate->own.count;
         entry++) {
        for (size_t i = 0, count = 0; i < json_array_size(gate->samples); i++) {
            if (gem_summary_entry_of(&gate->own, json_array_get(gate->samples, i)) != entry)
                continue;
            json_t *row = json_copy(json_array_get(gate->samples, i));
            gem_json_put(&row, "repetition_index", json_integer((json_int_t)count++));
            gem_json_put(&row, "repetitions",
                         json_integer((json_int_t)entry->count * (json_int_t)gate->rounds));
            gem_json_append(&rows, row);
        }
    }
    return rows;
}

json_t *gem_gate_result(const gem_gate *gate, char *const *command_line) {
    const json_t *theirs = gate->others.context;
    json_t *context = json_copy(gate->own.context);
    gem_json_put(&context, "command_line", gem_json_words(command_line));
    gem_json_put(&context, "against",
                 json_pack("{so ss ss sb sI sf so}", "program", gem_json_text(gate->other),
                           "version", gem_json_string_at(theirs, "version"), "commit",
                           gem_json_string_at(theirs, "commit"), "dirty",
                           json_is_true(json_object_get(theirs, "dirty")), "rounds",
                           (json_int_t)gate->rounds, "min_effect", gate->min_effect, "rows",
                           describe_rows(gate)));
    return json_pack("{so so}", "context", context, "benchmarks", gather_samples(gate));
}

void gem_gate_release(gem_gate *gate) {
    gem_summary_release(&gate->own);
    gem_summary_release(&gate->others);
    json_decref(gate->samples);
    free(gate->rows);
}

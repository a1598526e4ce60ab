/* What the subcommands share. */
#ifndef GEM_CLI_CLI_H
#define GEM_CLI_CLI_H

#include <argp.h>
#include <stdbool.h>

#include "base/error.h"
#include "core/settings.h"
#include "plasma/bands.h"

/* A subcommand gets its own arguments, with argv[0] as "gemsxr NAME". A failure leaves its message
 * for main to print. */
typedef gem_status cli_command(int argc, char **argv);
cli_command cli_gen, cli_run, cli_bench, cli_plot, cli_compare, cli_diff, cli_info;
cli_command cli_import, cli_export, cli_score, cli_calibrate, cli_trace, cli_tomo;
cli_command cli_replay, cli_serve, cli_retune, cli_plan, cli_report;

/* The first and the last call of a main. The last prints any failure, and gives the exit status. */
gem_status cli_begin(const char *name, int argc, char **argv);
int cli_end(gem_status status);

/* As the user typed it; ends with NULL. */
extern char *const *cli_command_line;

/* For an argp parser: ends the program with a usage error unless `status` is GEM_OK. */
void cli_require(struct argp_state *state, const char *option, gem_status status);

/* argp keys for options with no letter. */
enum { CLI_SHARED_KEYS = 256, CLI_OWN_KEYS = 512 };

/* --profile and --set, as an argp child whose input is a zeroed cli_layers. */
enum { CLI_MAX_LAYERS = 256 };
typedef struct cli_layers {
    size_t profile_count, set_count;
    const char *profiles[CLI_MAX_LAYERS];
    const char *keys[CLI_MAX_LAYERS], *values[CLI_MAX_LAYERS];
} cli_layers;
extern const struct argp cli_layers_argp;

/* --calibration, as another child with the same input. */
extern const struct argp cli_calibration_argp;

/* Splits the argument of an option such as --set at its '=', and returns what follows. */
const char *cli_split_pair(struct argp_state *state, const char *form, char *argument);

/* Adds the axis of an --axis, which may be given only once, or ends with a usage error. */
struct gem_experiment;
void cli_add_axis(struct argp_state *state, struct gem_experiment *experiment, const char *name,
                  const char *values);

/* Reads the edges of --bands, or ends with a usage error. */
void cli_parse_bands(struct argp_state *state, char *list, gem_bands *bands);

/* The settings of `data`, or the profile `reference` where that is NULL and will be generated. */
gem_status cli_base_settings(const gem_data *data, gem_settings **settings);

gem_status cli_apply_layers(const cli_layers *layers, gem_settings *settings);

/* DATA and --allow-truncated, as an argp child whose input is a zeroed cli_data. */
typedef struct cli_data {
    const char *const *paths;
    size_t count;
    unsigned flags;
} cli_data;
extern const struct argp cli_data_argp;

/* The options of a command that analyses. The command zeroes this, and points `options` at its own
 * defaults. */
typedef struct cli_analysis {
    cli_layers layers;
    gem_options *options;
    bool has_threads, json;
    cli_data named;     /* only with cli_file_analysis_argp */
    const char *output; /* likewise; NULL if there is no -o */
} cli_analysis;

/* --profile, --set, --calibration, --backend, --threads and --json, as an argp child whose input is
 * a cli_analysis. */
extern const struct argp cli_analysis_argp;

/* The same with DATA, --allow-truncated, --chunk and -o, for a command that reads files. */
extern const struct argp cli_file_analysis_argp;

/* Sets GEM_WIDE_FILES if the layers say that bare stream files have wide records. */
gem_status cli_note_record(const cli_layers *layers, cli_data *named);

/* Opens the data and prints its warnings; gives NULL if no DATA was named. */
gem_status cli_open_data(const cli_data *named, gem_data **data);

/* The same, where the layers may say that bare stream files have wide records. */
gem_status cli_open_layered(const cli_data *named, const cli_layers *layers, gem_data **data);

/* The same, and resolves its settings, or the defaults, with the layers on top. */
gem_status cli_open_configured(const cli_data *named, const cli_layers *layers, gem_data **data,
                               gem_settings **settings, gem_config *config);

void cli_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
void cli_warn_text(const char *text);

/* A progress bar with the time left, if standard error is a terminal. */
void cli_progress(double done);
gem_progress_handler cli_analysis_progress;
void cli_progress_end(void);

#endif

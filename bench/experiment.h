/* An experiment says what to measure. Its schedule lists the configurations that this comes to:
 * each back end, at each combination of the values of the axes that mean something to it. */
#ifndef GEM_BENCH_EXPERIMENT_H
#define GEM_BENCH_EXPERIMENT_H

#include "bench/axis.h"
#include "bench/feeding.h"
#include "gen/generate.h"
#include "io/json.h"

enum { GEM_MAX_BACKENDS = 16 };

typedef enum gem_figure_kind {
    GEM_FIGURE_AUTO,
    GEM_FIGURE_BARS,
    GEM_FIGURE_LINES,
    GEM_FIGURE_PHASES,
    GEM_FIGURE_TIMELINE,
    GEM_FIGURE_LATENCY
} gem_figure_kind;
extern const char *const gem_figure_kinds[];

/* Start from zeroes, and then set the settings. */
typedef struct gem_experiment {
    const gem_data *data; /* NULL: generate it from the settings */
    gem_settings settings;
    gem_optional input_digest; /* what the input must have */
    size_t backend_count;      /* 0: all */
    const gem_backend *backends[GEM_MAX_BACKENDS + 1];
    bool needs_every_backend; /* if not, those that this host cannot run are left out */
    size_t axis_count;
    gem_axis axes[GEM_MAX_AXES]; /* by kind */
    size_t samples;              /* 0: until the median is stable or the time is up */
    bool once;                   /* one sample, between the profiler's start and stop */
    unsigned figure;             /* the gem_figure_kind that shows the result best */
    const char *witness_folder;  /* for the events behind a wrong result; may be NULL */
    gem_progress *progress;      /* may be NULL */
    bool (*interrupted)(void);   /* may be NULL */
} gem_experiment;

/* `name` may be a plug-in's file, and `names` is a comma-separated list. */
gem_status gem_experiment_add_backend(gem_experiment *experiment, const char *name);
gem_status gem_experiment_add_backends(gem_experiment *experiment, const char *names);

gem_status gem_experiment_set_samples(gem_experiment *experiment, const char *text);

/* An axis that is there already is replaced. */
gem_status gem_experiment_add_axis(gem_experiment *experiment, const char *name,
                                   const char *values);

/* One value of each axis; NULL for an option that means nothing to the back end. */
typedef struct gem_point {
    const char *value[GEM_MAX_AXES];
} gem_point;

typedef struct gem_configuration {
    gem_point point;
    gem_options options;
    gem_feeding feeding;
} gem_configuration;

static inline bool gem_configuration_uses_gpu(const gem_configuration *configuration) {
    return configuration->options.backend->uses & GEM_USES_GPU;
}

typedef struct gem_schedule {
    size_t count;
    gem_configuration *configurations; /* those on one input are next to each other */
    json_t *left_out;                  /* for each back end that this host cannot run, the reason */
} gem_schedule;

/* Checks all that can be checked before any work. Release the schedule even after a failure. */
gem_status gem_schedule_make(const gem_experiment *experiment, gem_schedule *schedule);
void gem_schedule_release(gem_schedule *schedule);

/* Counts the combinations of the axes, and checks the settings of each. */
gem_status gem_experiment_check_points(const gem_experiment *experiment, size_t *points);

/* The last axis runs fastest. */
gem_point gem_point_at(const gem_experiment *experiment, size_t number);

/* The experiment's settings, with the point's values on top. */
gem_status gem_point_settings(const gem_experiment *experiment, const gem_point *point,
                              gem_settings *settings);

/* Whether two points agree on every axis of this kind, and of the kinds that cost more to
 * change. */
bool gem_points_agree(const gem_experiment *experiment, const gem_point *a, const gem_point *b,
                      gem_axis_kind kind);

#endif

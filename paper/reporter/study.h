/* The study's published values and this host's results, from which each part of the report is made.
 */
#ifndef GEM_PAPER_STUDY_H
#define GEM_PAPER_STUDY_H

#include "bench/summary.h"

/* OTHER_HOST is the table1.json from another host, which has Octave. */
typedef enum experiment {
    TABLE1,
    TABLE2,
    FIGURE9,
    FIGURE10,
    DESIGNS,
    OTHER_HOST,
    EXPERIMENTS
} experiment;
extern const char *const experiment_names[EXPERIMENTS];

typedef struct study {
    json_t *published;
    gem_summary result[EXPERIMENTS]; /* with no entries if it was not run */
    json_t *launches;                /* for each kernel launch, Nsight Compute's metrics by name */
} study;

/* `s` starts zeroed, and is released even after a failure. */
gem_status study_read(study *s, const char *published_path, const char *folder);
void study_release(study *s);

/* The first entry of the back end whose axes have these values, as "transfer=pinned block=128"; or
 * NULL. */
const gem_entry *study_find(const gem_summary *result, const char *backend, const char *axes, ...)
    __attribute__((format(printf, 3, 4)));

double study_axis(const gem_entry *entry, const char *axis);
double study_published(const study *s, const char *group,
                       const char *key); /* `group` may be NULL */

/* The result that holds Octave: this host's, or else the other's. */
const gem_summary *study_octave_result(const study *s);

/* The long ranges of Figure 9, in events a thread. */
double study_long_range(const study *s);

#define METRIC_NS "gpu__time_duration.sum"
#define METRIC_MEMORY "dram__throughput.avg.pct_of_peak_sustained_elapsed"
#define METRIC_ISSUE "sm__throughput.avg.pct_of_peak_sustained_elapsed"
#define METRIC_OCCUPANCY "sm__warps_active.avg.pct_of_peak_sustained_active"
#define METRIC_LANES "smsp__thread_inst_executed_per_inst_executed.ratio"

/* Whether a launch had a thread for each event. */
bool study_launch_is_per_event(const study *s, const json_t *launch);

typedef void section(const study *s, FILE *out);
section write_claims, write_table1, write_table2, write_figure9, write_figure10, write_designs,
    write_launches;

#endif

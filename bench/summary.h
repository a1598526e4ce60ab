/* A result file, read back as one entry for each configuration. Tables and figures come from this.
 */
#ifndef GEM_BENCH_SUMMARY_H
#define GEM_BENCH_SUMMARY_H

#include "base/trace.h"
#include "bench/ceiling.h"
#include "bench/sensors.h"
#include "bench/statistics.h"
#include "io/json.h"

typedef struct gem_entry {
    const json_t *typical; /* the row nearest to the median */
    const char *backend;
    json_t *axes;
    size_t count;
    double *ns; /* sorted */
    gem_quartiles time;
    double events, bytes;
    gem_floor floor;
    gem_latency latency; /* in ns, of the slices of all samples; zero unless it is live */
    gem_latency jitter;  /* the same of empty round trips; also zero if the file has none */
} gem_entry;

typedef struct gem_summary {
    json_t *result, *context;
    size_t count;
    gem_entry *entries;
} gem_summary;

typedef struct gem_label {
    char text[512];
} gem_label;

/* `name` is for messages. Release the summary even after a failure. */
gem_status gem_summary_make(json_t *result, const char *name, gem_summary *summary);
gem_status gem_summary_read(const char *path, gem_summary *summary);
void gem_summary_release(gem_summary *summary);

/* The other rows are aggregates (bench/aggregate.h). They belong to no entry, and give NULL. */
bool gem_row_is_sample(const json_t *row);
gem_entry *gem_summary_entry_of(const gem_summary *summary, const json_t *row);

bool gem_summary_is_incomplete(const gem_summary *summary);

/* Whether all entries have the same number of events. */
bool gem_summary_has_one_size(const gem_summary *summary);

double gem_entry_gib_a_second(const gem_entry *entry, double ns);

/* In the typical row, so that phases and total belong together. */
double gem_entry_phase_ns(const gem_entry *entry, gem_phase phase);

/* What a meter gave under the key "power" or "energy"; NaN if it gave nothing. */
double gem_entry_metered(const gem_entry *entry, const char *key, gem_meter meter);

/* How many times as fast as `seq` on the same workload; 0 if `seq` was not measured on it. */
double gem_summary_speedup(const gem_summary *summary, const gem_entry *entry);

/* "Xeon Gold 6430, 16 cores; NVIDIA H100" */
gem_label gem_summary_host(const gem_summary *summary);

/* "cpu avx2, 4 threads", without the axis `except` unless that is NULL. */
gem_label gem_entry_label(const gem_entry *entry, const char *except);

/* The first is like gem_entry_label, but leaves out the GPU options that have one value in the
 * whole summary. The second lists those options. */
gem_label gem_summary_label(const gem_summary *summary, const gem_entry *entry, const char *except);
gem_label gem_summary_shared_label(const gem_summary *summary);

gem_label gem_axis_value_text(const char *axis, const json_t *value);

/* With three significant digits, or all before the point. */
gem_short_text gem_format_rounded(double value);

#endif

/* The study's published values and this host's results, from which each part of the report is made.
 */
#ifndef GEM_PAPER_STUDY_H
#define GEM_PAPER_STUDY_H

#include "bench/ncu.h"
#include "bench/summary.h"

/* Only OCTAVE may come from another host. PROFILE is the run that Nsight Compute watched. */
typedef enum experiment { TABLES, FIGURE9, FIGURE10, PROFILE, OCTAVE, EXPERIMENTS } experiment;

typedef struct study {
    json_t *published;
    gem_summary result[EXPERIMENTS]; /* with no entries if it was not run */
    gem_ncu_capture profile;
    /* Multiprocessors: the study's number if the card gave it, or else all; and all. */
    double few_sms, all_sms;
} study;

/* `s` starts zeroed, and is released even after a failure. */
gem_status study_read(study *s, const char *published_path, const char *folder);
void study_release(study *s);

/* Whether the build is known to be its commit and no more. */
bool study_is_committed(const gem_summary *result);
bool study_is_on_main_host(const study *s, experiment e);

/* Whether the row has these values, as "backend=seq,cpu block=128", for the axes that it has. */
bool study_row_matches(const json_t *row, gem_label wanted);

/* The first entry that matches so, or NULL. */
const gem_entry *study_find(const study *s, experiment e, const char *wanted, ...)
    __attribute__((format(printf, 3, 4)));

/* The CUDA program as the study timed it, with transfers and allocation; or NULL. */
const gem_entry *study_cuda(const study *s, double sms);

double study_axis(const gem_entry *entry, const char *axis);
double study_published(const study *s, const char *group,
                       const char *key); /* `group` may be NULL */

typedef void section(const study *s, FILE *out);
section write_claims, write_conditions, write_table1, write_table2, write_figure9, write_figure10,
    write_designs, write_launches;

/* Draws the figures that the sections link to, into the folder. */
gem_status draw_figures(const study *s, const char *folder);

#endif

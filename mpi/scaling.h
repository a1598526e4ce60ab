/* Strong and weak scaling: times the first 1, 2, 4 ... ranks of a team, and all of them, while the
 * others sleep (docs/mpi.md). */
#ifndef GEM_MPI_SCALING_H
#define GEM_MPI_SCALING_H

#include "bench/summary.h"
#include "core/data.h"
#include "mpi/pass.h"

typedef enum gem_scaling_kind { GEM_STRONG_SCALING, GEM_WEAK_SCALING } gem_scaling_kind;
extern const char *const gem_scaling_names[];

typedef struct gem_scaling {
    gem_scaling_kind kind;
    gem_split split;
    gem_exchange exchange;
    const gem_data *data; /* all of it, on every rank */
    const gem_settings *settings;
    const gem_streams *input; /* the data, calibrated */
    gem_options options;
    size_t samples;
} gem_scaling;

/* All ranks call this together. Rank 0 gets the content of a result file; the others, NULL. */
gem_status gem_scaling_measure(gem_team team, const gem_scaling *scaling, char *const *command_line,
                               json_t **result);

/* Each configuration's time, and its events a second for each rank over those of a single rank. */
void gem_scaling_print(const gem_summary *summary, FILE *file);

#endif

/* The input of a team, of which each rank has all (GEM_SPLIT_TIME) or the streams that it holds.
 * All ranks make each call together, and get the same answer. */
#ifndef GEM_MPI_INPUT_H
#define GEM_MPI_INPUT_H

#include "core/calibration.h"
#include "core/data.h"
#include "mpi/pass.h"

typedef struct gem_team_input {
    gem_input own; /* this rank's; gem_input_close it even after a failure */
    gem_rule rule;
    uint64_t masked;
} gem_team_input;

/* Calibrates, makes sure that the ranks were given the same task and data, and fits the `auto`
 * axes. */
gem_status gem_team_input_open(gem_team team, gem_split split, const gem_data *data,
                               const gem_config *config, gem_team_input *input);

/* As gem_streams_digest, gem_data_warn_of_overlap and gem_data_explain would on all the streams.
 * The last takes a status that the ranks agree on. */
uint64_t gem_team_digest(gem_team team, const gem_data *data);
gem_status gem_team_warn_of_overlap(gem_team team, gem_data *data);
gem_status gem_team_explain(gem_team team, const gem_data *data, gem_status status);

#endif

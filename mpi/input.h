/* The input of a team, of which each rank has all (GEM_SPLIT_TIME) or the streams that it holds.
 * All ranks make each call together, and get the same answer. */
#ifndef GEM_MPI_INPUT_H
#define GEM_MPI_INPUT_H

#include "core/data.h"
#include "mpi/pass.h"

/* As gem_input_open, with the axes fitted to the events of all ranks. It also makes sure that the
 * ranks were given the same task and data. */
gem_status gem_team_input_open(gem_team team, gem_split split, const gem_data *data,
                               const gem_config *config, gem_input *input);

/* The events of all streams, masked ones included. */
uint64_t gem_team_events(gem_team team, gem_split split, const gem_data *data);

/* As gem_streams_digest, gem_data_warn_of_overlap and gem_data_explain would on all the streams.
 * The last takes a status that the ranks agree on. */
uint64_t gem_team_digest(gem_team team, const gem_data *data);
gem_status gem_team_warn_of_overlap(gem_team team, gem_data *data);
gem_status gem_team_explain(gem_team team, const gem_data *data, gem_status status);

#endif

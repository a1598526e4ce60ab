/* What the ranks of a communicator settle together. Every rank makes each of these calls.
 *
 * A failed MPI call ends the whole job, as is MPI's default, so none is checked here. */
#ifndef GEM_MPI_TEAM_H
#define GEM_MPI_TEAM_H

#include <mpi.h>

#include "core/backend.h"

typedef struct gem_team {
    MPI_Comm comm;
    int rank, size;
} gem_team;

gem_team gem_team_of(MPI_Comm comm);

/* The first `size` ranks; the others get a team of size 0. */
gem_team gem_team_front(gem_team team, int size);
void gem_team_free(gem_team *team);

/* Gives every rank the status and the message of the lowest rank that failed, if one did. A rank
 * that leaves a shared step without this would leave the others waiting for ever. */
gem_status gem_team_agree(gem_team team, gem_status status);

/* Replaces each value by the largest that any rank has in its place. */
void gem_team_max(gem_team team, uint64_t *values, int count);

/* A barrier at which ranks sleep, where MPI's own would keep their cores busy. */
void gem_team_rest(gem_team team);

bool gem_team_is_on_one_host(gem_team team);

/* Gives the default number of threads: this rank's share of the cores that it has in common with
 * others. Call gem_thread_unbind first. */
unsigned gem_team_share_cores(gem_team team);

/* If the back end needs a GPU, the ranks of a host take its GPUs in turn. */
gem_status gem_team_take_gpus(gem_team team, const gem_options *options);

#endif

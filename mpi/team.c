#include "mpi/team.h"

#include <sched.h>
#include <stdio.h>
#include <time.h>

#include "base/error.h"
#include "base/system.h"
#include "kernels/backends.h"
#include "kernels/cuda/device.h"

gem_team gem_team_of(MPI_Comm comm) {
    gem_team team = {comm, 0, 0};
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_rank(comm, &team.rank);
        MPI_Comm_size(comm, &team.size);
    }
    return team;
}

gem_team gem_team_front(gem_team team, int size) {
    MPI_Comm front;
    MPI_Comm_split(team.comm, team.rank < size ? 0 : MPI_UNDEFINED, team.rank, &front);
    return gem_team_of(front);
}

void gem_team_free(gem_team *team) {
    if (team->size)
        MPI_Comm_free(&team->comm);
    team->size = 0;
}

gem_status gem_team_agree(gem_team team, gem_status status) {
    int failed = status != GEM_OK, failures, first = failed ? team.rank : team.size;
    MPI_Allreduce(&failed, &failures, 1, MPI_INT, MPI_SUM, team.comm);
    if (!failures)
        return status;
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, team.comm);
    struct {
        gem_status status;
        char host[MPI_MAX_PROCESSOR_NAME], message[GEM_MESSAGE_BYTES];
    } failure = {.status = status};
    MPI_Get_processor_name(failure.host, &(int){0});
    snprintf(failure.message, sizeof failure.message, "%s", gem_error_message());
    MPI_Bcast(&failure, sizeof failure, MPI_BYTE, first, team.comm);
    if (failures == team.size)
        gem_error_set("%s", failure.message);
    else
        gem_error_set("rank %d on %s: %s", first, failure.host, failure.message);
    return failure.status == GEM_OK ? GEM_FAILED : failure.status;
}

void gem_team_max(gem_team team, uint64_t *values, int count) {
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_UINT64_T, MPI_MAX, team.comm);
}

void gem_team_rest(gem_team team) {
    MPI_Request barrier;
    MPI_Ibarrier(team.comm, &barrier);
    for (int passed; MPI_Test(&barrier, &passed, MPI_STATUS_IGNORE), !passed;)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static gem_team on_this_host(gem_team team) {
    MPI_Comm host;
    MPI_Comm_split_type(team.comm, MPI_COMM_TYPE_SHARED, team.rank, MPI_INFO_NULL, &host);
    return gem_team_of(host);
}

bool gem_team_is_on_one_host(gem_team team) {
    gem_team host = on_this_host(team);
    const bool has_all = host.size == team.size;
    gem_team_free(&host);
    return has_all;
}

unsigned gem_team_share_cores(gem_team team) {
    cpu_set_t own;
    CPU_ZERO(&own);
    sched_getaffinity(0, sizeof own, &own);
    int claims[CPU_SETSIZE];
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        claims[core] = CPU_ISSET(core, &own);
    gem_team host = on_this_host(team);
    MPI_Allreduce(MPI_IN_PLACE, claims, CPU_SETSIZE, MPI_INT, MPI_SUM, host.comm);
    gem_team_free(&host);
    int sharers = 1;
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &own))
            sharers = GEM_MAX(sharers, claims[core]);
    const unsigned share = GEM_MAX(gem_host_cores() / (unsigned)sharers, 1);
    return GEM_MIN(share, gem_host_threads());
}

gem_status gem_team_take_gpus(gem_team team, const gem_options *options) {
    gem_team host = on_this_host(team);
    const unsigned turn = (unsigned)host.rank;
    gem_team_free(&host);
    /* In this order, since probing takes memory on the GPU in use. */
    const gem_status status =
        options->backend->uses & GEM_USES_GPU ? gem_device_select(turn) : GEM_OK;
    return gem_team_agree(team, status == GEM_OK ? gem_options_probe(options) : status);
}

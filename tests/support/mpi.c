#include "tests/support/mpi.h"

/* Open MPI does not free all that it allocates, and is slow to look for networks and to end a job.
 */
int run_with_mpi(const char *const *arguments) {
    const char *words[64] = {"env",
                             "LSAN_OPTIONS=detect_leaks=0",
                             "OMPI_ALLOW_RUN_AS_ROOT=1",
                             "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                             "OMPI_MCA_rmaps_base_oversubscribe=1",
                             "OMPI_MCA_mpi_yield_when_idle=1",
                             "OMPI_MCA_pml=ob1",
                             "OMPI_MCA_btl=self,vader",
                             "OMPI_MCA_btl_vader_single_copy_mechanism=none",
                             "OMPI_MCA_oob_tcp_if_include=lo",
                             "OMPI_MCA_odls_base_sigkill_timeout=0",
                             "OMPI_MCA_hwloc_base_binding_policy=none",
                             "MPIEXEC_TIMEOUT=300"};
    size_t count = 0;
    while (words[count])
        count++;
    while (*arguments)
        words[count++] = *arguments++;
    return finish_program(start_program("env", words));
}

/* Running programs that use MPI, on this host alone. */
#ifndef GEM_TESTS_MPI_H
#define GEM_TESTS_MPI_H

#include "tests/support/support.h"

/* Runs a command, whose words end with NULL, and gives its exit status as finish_program does. */
int run_with_mpi(const char *const *arguments);

#endif

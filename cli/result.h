/* What a command prints of a finished histogram. */
#ifndef GEM_CLI_RESULT_H
#define GEM_CLI_RESULT_H

#include "io/histogram_writer.h"

gem_status cli_print_run(const gem_histogram_writer *writer, const gem_run_facts *facts, bool json);

#endif

/* How a program begins and ends. */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "core/units.h"
#include "io/output.h"

char *const *cli_command_line;

/* Parsing reorders and splits the arguments, and result files want them as they were. */
static gem_status remember_command_line(const char *name, int argc, char **argv) {
    char **copy = calloc((size_t)argc + 1, sizeof *copy);
    cli_command_line = copy;
    for (int i = 0; copy && i < argc; i++)
        if (!(copy[i] = strdup(i ? argv[i] : name)))
            return gem_fail_memory();
    return copy ? GEM_OK : gem_fail_memory();
}

gem_status cli_begin(const char *name, int argc, char **argv) {
    argp_err_exit_status = GEM_INVALID;
    gem_doubt_listener = cli_warn;
    gem_output_guard();
    return remember_command_line(name, argc, argv);
}

int cli_end(gem_status status) {
    cli_progress_end();
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == GEM_OK)
        status = gem_fail(GEM_FAILED, "cannot write to standard output: %m");
    if (status != GEM_OK)
        fprintf(stderr, "gemsxr: %s\n", gem_error_message());
    return (int)status;
}

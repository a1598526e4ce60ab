/* What replay, serve and retune share. */
#ifndef GEM_CLI_NETWORK_H
#define GEM_CLI_NETWORK_H

#include "cli/cli.h"

#define CLI_ADDRESS_HELP "An ADDRESS is PORT, which is on loopback, HOST:PORT, or ipc://PATH."

/* These read an option's argument, or end the program with a usage error. */
uint64_t cli_whole(struct argp_state *state, const char *option, const char *text, uint64_t min,
                   uint64_t max);
size_t cli_size(struct argp_state *state, const char *option, const char *text, size_t min,
                size_t max);
uint64_t cli_nanoseconds(struct argp_state *state, const char *option, const char *text);

#endif

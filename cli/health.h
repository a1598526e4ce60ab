/* What `info` says of dead and hot channels. */
#ifndef GEM_CLI_HEALTH_H
#define GEM_CLI_HEALTH_H

#include "detector/occupancy.h"
#include "io/json.h"

/* Adds the lists of those channels to a description, and in two dimensions their places. */
void cli_describe_health(const gem_occupancy *occupancy, const gem_readout *readout,
                         json_t **description);

/* Prints the same for people, with a map if there are pads to show. */
void cli_print_health(const gem_occupancy *occupancy, const gem_readout *readout);

#endif

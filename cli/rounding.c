/* Every command warns of a duration or an energy that had to be rounded, wherever it is read. */
#include "cli/cli.h"
#include "core/units.h"

__attribute__((constructor)) static void warn_of_rounding(void) {
    gem_rounding_listener = cli_warn;
}

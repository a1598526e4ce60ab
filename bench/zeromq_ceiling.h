/* How fast ZeroMQ alone moves bytes over loopback TCP. */
#ifndef GEM_BENCH_ZEROMQ_CEILING_H
#define GEM_BENCH_ZEROMQ_CEILING_H

#include "gemsxr.h"

/* Times sending this many MiB, uncopied, over `connections` connections to one socket that drops
 * them, `samples` times after a warm-up. */
gem_status gem_zeromq_time(size_t mebibytes, size_t connections, size_t samples, double *ns);

#endif

/* Ceilings: how fast this host moves bytes when it does nothing else with them. */
#ifndef GEM_BENCH_CEILING_H
#define GEM_BENCH_CEILING_H

#include "io/json.h"

/* Gives {"host_read": {"bytes": ..., "real_time": ..., "peaks": ...}} and "host_write", with a GPU
 * also "upload", "download" and "device_read", and with TCP connections "zeromq". The bytes are the
 * input's, within limits that keep it meaningful and quick, and the time is the median. A peak is
 * [bytes, the fastest time]; the host's memory has them for falling sizes, down into its caches. */
gem_status gem_ceilings_measure(size_t input_bytes, bool with_gpu, size_t connections,
                                json_t **ceilings);

/* A ceiling's median rate, in bytes a nanosecond; 0 if it was not measured. */
double gem_ceilings_rate(const json_t *ceilings, const char *name);

/* The ceiling that leaves a configuration the least room, and the time that it alone would take. */
typedef struct gem_floor {
    const char *ceiling; /* NULL if it was not measured */
    double ns;
} gem_floor;

/* Of a result's row: it has to read its input once, and unless it is live, write its histogram
 * once. */
gem_floor gem_ceilings_floor(const json_t *ceilings, const json_t *row);

/* Gives the row of a sample that took `ns` its "ceiling", "ceiling_share" and "ceiling_beaten". */
void gem_ceilings_add_share(const json_t *ceilings, double ns, json_t **row);

/* The bytes of a result row's events. A row that does not give them has narrow records. */
double gem_row_input_bytes(const json_t *row);

#endif

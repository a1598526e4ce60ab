/* What a server has done, and how it tells that to Prometheus. */
#ifndef GEM_LIVE_METRICS_H
#define GEM_LIVE_METRICS_H

#include "core/rule.h"
#include "live/alarm.h"
#include "live/http.h"
#include "live/intake.h"
#include "live/publisher.h"

enum { GEM_LATENCY_BUCKETS = 16 };

typedef struct gem_server_totals {
    uint64_t bytes;  /* of the cards' records */
    uint64_t pulses; /* that are finished */
    uint64_t slices, flagged_slices, version;
    uint64_t counters[GEM_COUNTERS], masked;
    gem_readout_layout layout; /* which decides what counters there are */
    gem_losses losses;
    gem_alarm_totals alarm;
    uint64_t latencies[GEM_LATENCY_BUCKETS], latency_sum_ns, latency_max_ns;
} gem_server_totals;

void gem_totals_add_slice(gem_server_totals *totals, const gem_slice *slice, uint32_t flags,
                          uint64_t latency_ns);

/* It starts zeroed but for its first four fields, and does nothing unless it is opened. */
typedef struct gem_metrics {
    const gem_server_totals *totals;
    const gem_intake *intake;
    const gem_publisher *publisher;
    gem_queue *disk_queue;

    gem_http http;
    uint64_t second_began_ns, bytes, slices; /* the totals at that time */
    double bytes_per_second, slices_per_second;
} gem_metrics;

/* Close it even after a failure. */
gem_status gem_metrics_open(gem_metrics *metrics, const char *address, gem_address *bound);

/* Updates the rates, and answers requests as far as that takes no waiting. HTTP has no thread of
 * its own, so the server's state is read only during this call. */
void gem_metrics_answer(gem_metrics *metrics);

void gem_metrics_close(gem_metrics *metrics);

#endif

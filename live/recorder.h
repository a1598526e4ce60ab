/* The thread that writes slices to a histogram file, with a table of their counters and flags.
 * A slice that its queue has no room for is left empty in the file, and flagged there. */
#ifndef GEM_LIVE_RECORDER_H
#define GEM_LIVE_RECORDER_H

#include <stdatomic.h>

#include "io/histogram_writer.h"
#include "io/json.h"
#include "io/slice_table.h"
#include "live/incidents.h"
#include "live/queue.h"

/* It starts zeroed but for its first four fields. The rule is read once a slice has been put. */
typedef struct gem_recorder {
    gem_histogram_writer *writer; /* open, on an .h5 file */
    const gem_config *config;
    const gem_rule *rule;
    gem_queue queue;

    pthread_t thread;
    bool is_running;
    atomic_bool has_failed;
    char failure[GEM_MESSAGE_BYTES];

    gem_slice_table table;
    uint32_t *bins;
} gem_recorder;

/* Close it even after a failure. */
gem_status gem_recorder_open(gem_recorder *recorder);

/* Why the next slice cannot be put, or NULL if it can. */
const char *gem_recorder_obstacle(gem_recorder *recorder);

gem_status gem_recorder_put(gem_recorder *recorder, const gem_slice *slice, uint32_t flags);

typedef struct gem_recording_facts {
    gem_run_facts run;
    uint64_t slices;
    const gem_losses *losses;
    const json_t *versions; /* an array that says what each is */
} gem_recording_facts;

/* Waits for the queue to be written, and finishes the writer. */
gem_status gem_recorder_finish(gem_recorder *recorder, const gem_recording_facts *facts);

void gem_recorder_close(gem_recorder *recorder);

#endif

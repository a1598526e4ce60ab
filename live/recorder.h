/* The thread that records each pulse in a file of its own, and the names of those files. */
#ifndef GEM_LIVE_RECORDER_H
#define GEM_LIVE_RECORDER_H

#include <limits.h>
#include <stdatomic.h>

#include "live/queue.h"
#include "live/recording.h"

/* Whether the path has a %d, or one like %04d, for the number of each file. */
bool gem_path_is_numbered(const char *path);

/* It starts zeroed but for its first four fields. */
typedef struct gem_recorder {
    const char *pattern; /* a path that ends in .h5 */
    const gem_config *config;
    gem_log *log; /* may be NULL */
    gem_queue queue;

    json_t *files;                 /* the path, shape and digest of each that is finished */
    char error[GEM_MESSAGE_BYTES]; /* of the first that failed, or empty */
    unsigned last_number;

    /* Of this pulse. The file is opened when its first slice comes. */
    const gem_rule *rule;
    unsigned number;
    char path[PATH_MAX];
    pthread_t thread;
    bool is_running;
    atomic_bool has_failed;
    char failure[GEM_MESSAGE_BYTES];
    gem_recording recording;
} gem_recorder;

/* Refuses a path that cannot be written. Close it even after a failure. */
gem_status gem_recorder_open(gem_recorder *recorder);

/* Begins a pulse. The rule is read once a slice has been put. */
gem_status gem_recorder_start(gem_recorder *recorder, const gem_rule *rule);

/* Why the next slice cannot be put, or NULL if it can. */
const char *gem_recorder_obstacle(gem_recorder *recorder);

gem_status gem_recorder_put(gem_recorder *recorder, const gem_slice *slice, uint32_t flags);

/* Waits for the queue to be written, and gives the file its name. A failure goes to `error`, since
 * the next pulse may fare better. */
void gem_recorder_finish(gem_recorder *recorder, const gem_recording_facts *facts, bool is_last);

void gem_recorder_close(gem_recorder *recorder);

#endif

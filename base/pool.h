/* All parallel loops run on a pool of threads. Each calling thread has a pool of its own, which
 * lasts as long as that thread does. A forked child starts its workers afresh.
 *
 * A loop is over when its tasks are done, and not when every worker has turned up. So a worker that
 * is asleep, or has lost its core, delays nothing unless it has begun a task. */
#ifndef GEM_BASE_POOL_H
#define GEM_BASE_POOL_H

#include "gemsxr.h"

enum { GEM_MAX_THREADS = 1024 };

/* `worker` tells which thread runs the task, so that it can use memory of its own. It is below the
 * loop's number of threads, and 0 on the calling thread. */
typedef gem_status gem_task(void *context, size_t index, unsigned worker);

/* How many of these threads a loop may have, the calling one included. That is one within a loop
 * that has several already, be it of a pool or of the caller's own OpenMP. */
size_t gem_pool_threads(size_t wanted);

/* Makes sure that this thread's loops can have those threads. */
gem_status gem_pool_start(size_t threads);

/* Runs the tasks from 0 to before `count`, even after one has failed. The first runs on the calling
 * thread. Each thread takes its tasks in rising order, so a task may wait for an earlier one. The
 * result and the error message are those of the failed task with the lowest index.
 *
 * It does with fewer threads if the system refuses some, which only gem_pool_start reports. */
gem_status gem_pool_run(size_t threads, size_t count, gem_task *task, void *context);

#endif

/* What the operating system tells about this host. */
#ifndef GEM_BASE_SYSTEM_H
#define GEM_BASE_SYSTEM_H

#include <stddef.h>

/* Finds the first line of the file that starts with `key`, and gives what follows the key and any
 * colon or blanks. Gives "unknown" if there is no such line. */
void gem_system_field(const char *path, const char *key, char *value, size_t size);

/* The bytes of memory that the host has, and those that this process could still take. */
size_t gem_host_memory(void);
size_t gem_host_memory_available(void);

/* The cores that this process may use: those of its affinity, but no more than its control group's
 * quota. OMP_PROC_BIND does not narrow them. */
unsigned gem_host_cores(void);

/* How many of these threads OpenMP would give a team, under OMP_THREAD_LIMIT and the like. */
unsigned gem_threads_allowed(unsigned wanted);

/* The default number of threads: one for each of those cores, unless OpenMP was told otherwise. */
unsigned gem_host_threads(void);

/* Under OMP_PROC_BIND, OpenMP binds the first thread to one core, and every thread that it starts
 * inherits that. This lets the calling thread, and those that it starts outside OpenMP's teams, run
 * on all the process's cores (or all that OMP_PLACES names). Otherwise it does nothing. */
void gem_thread_unbind(void);

/* Once gem_workers_unbind has been called, each of OpenMP's workers unbinds itself when it next
 * calls gem_worker_settle. That suits processes that share their cores, since each would otherwise
 * bind its workers to the same ones. */
void gem_workers_unbind(void);
void gem_worker_settle(void);

#endif

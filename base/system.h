/* What the operating system tells about this host. No thread runs on OpenMP, but its runtime is
 * asked about its variables, since batch systems and users limit threads through those. */
#ifndef GEM_BASE_SYSTEM_H
#define GEM_BASE_SYSTEM_H

#include <pthread.h>
#include <stdbool.h>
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

/* How many of these threads OMP_THREAD_LIMIT and the like allow. */
unsigned gem_threads_allowed(unsigned wanted);

/* The default number of threads: one for each of those cores, unless OpenMP was told otherwise. */
unsigned gem_host_threads(void);

/* Whether this thread is in a parallel region of the caller's own, in which OpenMP would start no
 * further threads. */
bool gem_thread_is_in_full_team(void);

/* Under OMP_PROC_BIND, OpenMP binds the first thread to one core, and every thread that it starts
 * inherits that. This lets the calling thread, and those that it starts, run on all the process's
 * cores (or all that OMP_PLACES names). Otherwise it does nothing. */
void gem_thread_unbind(void);

/* The same for a thread that was just started, which would wait for its parent's core to do it. */
void gem_thread_unbind_other(pthread_t thread);

#endif

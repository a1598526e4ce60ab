/* The limits that Slurm, systemd and containers put on a process through Linux's control groups.
 *
 * Groups nest, and each one above the process's own binds it too. Both versions of the interface
 * are read. `root` is the folder that holds proc/ and sys/: "" for this host. */
#ifndef GEM_BASE_CGROUP_H
#define GEM_BASE_CGROUP_H

#include <stddef.h>

/* The least of `cores` and the quotas of processor time, each rounded up to whole cores. */
unsigned gem_cgroup_cores(const char *root, unsigned cores);

/* The least of `bytes` and the memory that each group may still take. */
size_t gem_cgroup_memory(const char *root, size_t bytes);

#endif

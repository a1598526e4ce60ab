/* What the operating system tells about this host. */
#ifndef GEM_CORE_SYSTEM_H
#define GEM_CORE_SYSTEM_H

#include <stddef.h>

/* What follows `key`, and any colon or blanks, on the first line that starts with it; or "unknown".
 */
void gem_system_field(const char *path, const char *key, char *value, size_t size);

/* The bytes of memory that the host has, and those that this process could still take. */
size_t gem_host_memory(void);
size_t gem_host_memory_available(void);

#endif

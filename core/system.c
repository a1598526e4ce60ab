#include "core/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/util.h"

void gem_system_field(const char *path, const char *key, char *value, size_t size) {
    snprintf(value, size, "unknown");
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key))) {
            const char *start = line + strlen(key) + strspn(line + strlen(key), " \t:");
            snprintf(value, size, "%.*s", (int)strcspn(start, "\n"), start);
            break;
        }
    fclose(file);
}

size_t gem_host_memory(void) {
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

static size_t lower_to(size_t bytes, const char *path, const char *key, size_t unit) {
    char text[32];
    gem_system_field(path, key, text, sizeof text);
    const size_t limit = strtoull(text, NULL, 10) * unit;
    return limit ? GEM_MIN(bytes, limit) : bytes;
}

/* Linux maps more than this without complaint, and kills the process when it is used. */
size_t gem_host_memory_available(void) {
    const size_t unused = lower_to(gem_host_memory(), "/proc/meminfo", "MemAvailable", GEM_KIB);
    return lower_to(unused, "/sys/fs/cgroup/memory.max", "", 1);
}

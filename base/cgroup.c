#include "base/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "base/util.h"

/* What one group allows, or UINT64_MAX if it sets no limit. */
typedef uint64_t allowance(const char *group, bool version_2);

typedef struct field {
    char text[64];
} field;

static field read_field(const char *group, const char *file, const char *key) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", group, file);
    field value;
    gem_system_field(path, key, value.text, sizeof value.text);
    return value;
}

/* This is 0 for a missing file, and for "max". */
static int64_t read_number(const char *group, const char *file, const char *key) {
    return strtoll(read_field(group, file, key).text, NULL, 10);
}

static uint64_t cores_allowed(const char *group, bool version_2) {
    const field line = read_field(group, version_2 ? "cpu.max" : "cpu.cfs_quota_us", "");
    char *rest;
    const int64_t quota = strtoll(line.text, &rest, 10);
    if (quota <= 0)
        return UINT64_MAX;
    const int64_t period =
        version_2 ? strtoll(rest, NULL, 10) : read_number(group, "cpu.cfs_period_us", "");
    return period > 0 ? (uint64_t)((quota - 1) / period + 1) : UINT64_MAX;
}

/* Cached files count against the limit too, but the kernel drops them to make room. */
static uint64_t memory_allowed(const char *group, bool version_2) {
    const int64_t limit =
        read_number(group, version_2 ? "memory.max" : "memory.limit_in_bytes", "");
    if (limit <= 0 || limit > INT64_MAX / 2) /* Version 1 writes "none" as nearly 2^63. */
        return UINT64_MAX;
    const int64_t used = read_number(group, "memory.stat", version_2 ? "anon " : "total_rss ") +
                         read_number(group, "memory.stat", version_2 ? "shmem " : "total_shmem ");
    return (uint64_t)GEM_MAX(limit - used, 0);
}

/* A container may see its own group at the mount's top, under a path that only the host has. The
 * folders that do not exist set no limit, so the walk still arrives there. */
static uint64_t least_upwards(const char *root, const char *version_1_controller, const char *own,
                              allowance *allowed) {
    char group[PATH_MAX];
    snprintf(group, sizeof group, "%s/sys/fs/cgroup/%s", root, version_1_controller);
    const size_t top = strlen(group);
    snprintf(group + top, sizeof group - top, "%s", strcmp(own, "/") ? own : "");
    uint64_t least = UINT64_MAX;
    for (;;) {
        const uint64_t here = allowed(group, !*version_1_controller);
        least = GEM_MIN(least, here);
        char *last = strrchr(group + top, '/');
        if (!last)
            return least;
        *last = '\0';
    }
}

static bool lists(char *names, const char *wanted) {
    for (const char *name; (name = strsep(&names, ","));)
        if (!strcmp(name, wanted))
            return true;
    return false;
}

/* A line is "NUMBER:CONTROLLERS:PATH", and that of version 2 names no controller. */
static uint64_t least_allowed(const char *root, const char *controller, allowance *allowed,
                              uint64_t least) {
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return least;
    while (fgets(line, sizeof line, file)) {
        char *own = line;
        own[strcspn(own, "\n")] = '\0';
        strsep(&own, ":");
        char *controllers = strsep(&own, ":");
        if (!own)
            continue;
        const bool version_2 = !*controllers;
        if (version_2 || lists(controllers, controller)) {
            const uint64_t limit = least_upwards(root, version_2 ? "" : controller, own, allowed);
            least = GEM_MIN(least, limit);
        }
    }
    fclose(file);
    return least;
}

unsigned gem_cgroup_cores(const char *root, unsigned cores) {
    return (unsigned)least_allowed(root, "cpu", cores_allowed, cores);
}

size_t gem_cgroup_memory(const char *root, size_t bytes) {
    return least_allowed(root, "memory", memory_allowed, bytes);
}

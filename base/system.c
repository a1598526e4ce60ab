#include "base/system.h"

#include <limits.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/util.h"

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

/* This is asked beforehand, because Linux maps more than it has without complaint, and kills the
 * process when that is used. */
size_t gem_host_memory_available(void) {
    char kib[32];
    gem_system_field("/proc/meminfo", "MemAvailable", kib, sizeof kib);
    const size_t unused = strtoull(kib, NULL, 10) * GEM_KIB;
    return gem_cgroup_memory("", unused ? unused : gem_host_memory());
}

static unsigned quota;

static void read_quota(void) {
    quota = gem_cgroup_cores("", UINT_MAX);
}

/* The quota is read once, as that takes longer than a small analysis does. */
static unsigned within_quota(unsigned cores) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_quota);
    return GEM_MIN(cores, quota);
}

/* OpenMP counts the cores of the affinity, as it was before OpenMP bound any thread. */
unsigned gem_host_cores(void) {
    return within_quota((unsigned)omp_get_num_procs());
}

unsigned gem_threads_allowed(unsigned wanted) {
    const unsigned limit = omp_get_max_active_levels() ? (unsigned)omp_get_thread_limit() : 1;
    return GEM_MIN(wanted, limit);
}

unsigned gem_host_threads(void) {
    const unsigned wanted = gem_threads_allowed((unsigned)omp_get_max_threads());
    return getenv("OMP_NUM_THREADS") ? wanted : within_quota(wanted);
}

bool gem_thread_is_in_full_team(void) {
    return omp_get_active_level() >= omp_get_max_active_levels();
}

/* OpenMP binds the first thread as the program is loaded. After that, only OpenMP's list of places
 * remembers the process's original affinity. Without binding, that list is empty. */
void gem_thread_unbind_other(pthread_t thread) {
    cpu_set_t all;
    CPU_ZERO(&all);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int cores[CPU_SETSIZE];
        const int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            return;
        omp_get_place_proc_ids(place, cores);
        for (int i = 0; i < count; i++)
            CPU_SET((size_t)cores[i], &all);
    }
    if (CPU_COUNT(&all)) /* If this fails, the thread only stays where it is. */
        pthread_setaffinity_np(thread, sizeof all, &all);
}

/* GCC's OpenMP binds any other thread when it first asks for its place. Asking here keeps that from
 * happening later. */
void gem_thread_unbind(void) {
    if (omp_get_place_num() >= 0)
        gem_thread_unbind_other(pthread_self());
}

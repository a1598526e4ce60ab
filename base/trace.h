/* Tracing. A range is a named stretch of a thread's time. It goes to NVTX, in the domain "gemsxr",
 * and to a listener if there is one. A phase is a range whose time also goes into a benchmark's
 * results. A build that finds no NVTX headers does without NVTX. */
#ifndef GEM_BASE_TRACE_H
#define GEM_BASE_TRACE_H

#include <stddef.h>
#include <stdint.h>

typedef enum gem_phase {
    GEM_PHASE_ALLOCATE,
    GEM_PHASE_UPLOAD,
    GEM_PHASE_MERGE,
    GEM_PHASE_RANGES,
    GEM_PHASE_ANALYSE,
    GEM_PHASE_DOWNLOAD,
    GEM_PHASE_FREE,
    GEM_PHASES,
    GEM_ALL_PHASES = GEM_PHASES + 8 /* the others are those that a back end names itself */
} gem_phase;

extern const char *const gem_phase_names[GEM_PHASES];

static inline const char *gem_phase_name(gem_phase phase, const char *const *own_names) {
    return own_names && phase >= GEM_PHASES ? own_names[phase - GEM_PHASES]
                                            : gem_phase_names[phase];
}

/* Times are those of gem_now_ns. */
typedef struct gem_interval {
    gem_phase phase;
    uint64_t begin, end;
} gem_interval;

enum { GEM_MAX_INTERVALS = 512 };

typedef struct gem_phase_times {
    const char *const *own_names;
    uint64_t ns[GEM_ALL_PHASES];
    uint64_t helper_cpu_ns; /* of a back end's own process */
    size_t intervals;       /* all of them, though only the first are kept */
    gem_interval interval[GEM_MAX_INTERVALS];
} gem_phase_times;

/* A monotonic clock. */
uint64_t gem_now_ns(void);

/* The processor time of all this process's threads. */
uint64_t gem_cpu_now_ns(void);

/* Names are constants, and avoid / @ , [ ] * and +, which `ncu --nvtx-include` reads as syntax. */
void gem_range_push(const char *name);
void gem_range_pop(void);

/* A phase on this thread. `times` may be NULL. */
void gem_phase_begin(gem_phase phase);
void gem_phase_end(gem_phase phase, gem_phase_times *times);

/* A phase that was timed elsewhere: on a lane such as a CUDA stream, or another process. */
void gem_phase_record(gem_interval interval, const char *lane, gem_phase_times *times);

/* Names this thread "worker N" in traces, unless it has a name already. A thread that was never
 * named appears as "main". */
void gem_trace_name_worker(int number);

/* A listener is called as each range ends, from any thread. Set it while no analysis runs; NULL
 * removes it. */
typedef void gem_trace_listener(const char *name, const char *lane, uint64_t begin, uint64_t end);
void gem_trace_listen(gem_trace_listener *listener);

#endif

/* Phases: each is an NVTX range in the "gemsxr" domain, and a total in the benchmark's results.
 * A build that finds no NVTX headers keeps just the totals. */
#ifndef GEM_CORE_TRACE_H
#define GEM_CORE_TRACE_H

#include <stdint.h>

typedef enum gem_phase {
    GEM_PHASE_ALLOCATE,
    GEM_PHASE_UPLOAD,
    GEM_PHASE_MERGE,
    GEM_PHASE_RANGES,
    GEM_PHASE_ANALYSE,
    GEM_PHASE_DOWNLOAD,
    GEM_PHASE_FREE,
    GEM_PHASES
} gem_phase;

extern const char *const gem_phase_names[GEM_PHASES];

typedef struct gem_phase_times {
    uint64_t ns[GEM_PHASES];
} gem_phase_times;

/* A monotonic clock. */
uint64_t gem_now_ns(void);

/* Names avoid / @ , [ ] * and +, which `ncu --nvtx-include` reads as syntax. */
void gem_range_push(const char *name);
void gem_range_pop(void);

/* A phase on the host. Pass what `begin` returns to `end`; `times` may be NULL. */
uint64_t gem_phase_begin(gem_phase phase);
void gem_phase_end(gem_phase phase, uint64_t began, gem_phase_times *times);

#endif

/* A pass analyses one piece of a batch on one thread. `cpu` has a pass for each instruction set. */
#ifndef GEM_KERNELS_CPU_PASS_H
#define GEM_KERNELS_CPU_PASS_H

#include "core/rows.h"
#include "kernels/local_scan.h"

typedef enum gem_extent { GEM_FIRST_PACK, GEM_ALL_PACKS } gem_extent;

enum { GEM_SCRATCH_ALIGNMENT = 64 };

typedef struct gem_pass {
    /* The size of the memory that each thread keeps for `run`. That memory is aligned, and is
     * zeroed before the first call. */
    size_t scratch_bytes;
    /* Takes packs off the streams and analyses them. The scan starts with no open pack, and the
     * last pack taken is left open in it. Returns false if time goes backwards among the events
     * taken, or from them to what is left. */
    bool (*run)(void *scratch, gem_scan *scan, gem_streams *streams, gem_extent extent);

    /* The same for the local rule. It takes all the events, and gives the linker those that it does
     * not count itself. */
    size_t (*local_scratch_bytes)(const gem_readout *readout, uint32_t channels);
    gem_status (*run_local)(void *scratch, gem_local_scan *local, gem_streams *streams);
} gem_pass;

extern const gem_pass gem_pass_avx2, gem_pass_avx512;

/* The same for the cluster list (list.h). Both functions add to `rows`. */
typedef struct gem_list_pass {
    size_t (*scratch_bytes)(const gem_rule *rule, uint32_t channels);
    /* The streams are whole packs. It may stop before a pack that it finds awkward. */
    gem_status (*list_packs)(void *scratch, const gem_rule *rule, gem_streams *streams,
                             gem_rows *rows);
    /* As run_local. The rows come in the order of their last ticks. */
    gem_status (*list_local)(void *scratch, gem_local_scan *local, gem_streams *streams,
                             gem_rows *rows);
} gem_list_pass;

extern const gem_list_pass gem_list_pass_avx2, gem_list_pass_avx512;

/* The instruction set that was asked for, or else the host's best that GEMSXR_ISA allows. */
gem_status gem_cpu_choose_isa(gem_isa wanted, gem_isa *isa);

#endif

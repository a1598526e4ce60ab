/* What the fused pass keeps in device memory, apart from records and bins. */
#pragma once

#include "kernels/cuda/batch.cuh"

namespace gem {

constexpr uint32_t LEAST_SEGMENT = 2048; // events
constexpr uint32_t MOST_STREAMS = 32;    // a lane for each; more go through the merger first

/* A section of a batch is the packs that are counted together: all of them, or those of one slice.
 * Each has segments of its own. */
struct Sections {
    static constexpr uint32_t MOST = 128;
    const uint32_t *edges; // by edge and stream, in host memory; null if the batch is one section
    uint32_t count;
    uint16_t first_segment[MOST + 1];
};

using Counted = unsigned long long[GEM_COMMON_COUNTERS];

struct Faults {
    uint32_t disorder;
    cudaError_t launch_error;
};

/* What the blocks of a batch have in common. */
struct Ledger {
    Counted counters[Sections::MOST]; // zero between batches
    /* The last epoch in which a pack crossed from a segment to the next. */
    unsigned long long open_epoch;
    uint32_t disorder;
    uint32_t finished; // blocks of the second kernel
};

/* What a segment leaves for the second kernel. */
struct Segment {
    bool has_foreign_part; // its events up to foreign_end belong to a pack that began earlier
    bool is_all_foreign;   // and that pack goes on in the next
    uint32_t section, countdown;
    uint64_t foreign_end;
    uint32_t begin[MOST_STREAMS], end[MOST_STREAMS];
};

/* What a long pack has on one channel. Zeroed rows are empty. */
struct Row {
    uint32_t events, charge;
    unsigned long long first_inverted, last; // inverted, so that a minimum can start from zero
};

/* The bins that a batch has to zero. */
struct Clearing {
    static constexpr size_t PAGE_BINS = 8192;
    size_t begin, end;
    unsigned long long *page_states;
    unsigned long long epoch; // higher for each batch, so that states need no resetting
};

/* A block's shared memory, in bytes. Much of it depends on the number of streams. */
struct Layout {
    uint32_t charts, chart_size, edges, counts, size;
    uint32_t counted_bins; // a slice, if it is small enough to be counted here
    bool loads_ahead;      // the records have a place of their own, and not the tile's
};

struct Scratch {
    Ledger *ledger;
    Counted *reports; // for each section; in host memory, like the next
    Faults *faults;
    Segment *segments;
    Row *rows; // a carry for each segment
    uint32_t channels;
    Clearing clearing;
    Layout layout;
    Sections sections;
};

} // namespace gem

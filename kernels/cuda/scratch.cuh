/* What the fused pass keeps in device memory, apart from records and bins. */
#pragma once

#include "kernels/cuda/batch.cuh"

namespace gem {

constexpr uint32_t LEAST_SEGMENT = 2048; // events

/* The counters, which run on from one batch to the next. */
struct Ledger {
    unsigned long long counters[GEM_COMMON_COUNTERS];
    /* The last epoch in which a pack crossed from a segment to the next. */
    unsigned long long open_epoch;
    uint32_t disorder;
    uint32_t finished; // blocks of the second kernel
    cudaError_t launch_error;
};

/* What a segment leaves for the second kernel. */
struct Segment {
    bool has_foreign_part; // its events up to foreign_end belong to a pack that began earlier
    bool is_all_foreign;   // and that pack goes on in the next
    uint32_t countdown;
    uint64_t foreign_end;
    uint32_t begin[GEM_MAX_STREAMS], end[GEM_MAX_STREAMS];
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
    Ledger *ledger, *report; // the report is the ledger's copy in host memory
    Segment *segments;
    Row *rows; // a carry for each segment
    uint32_t channels;
    Clearing clearing;
    Layout layout;
};

} // namespace gem

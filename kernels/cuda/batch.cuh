/* A batch as kernels see it: ranges of one array of records in device memory. */
#pragma once

#include "kernels/cuda/runtime.cuh"

namespace gem {

/* Records are read as whole words, so their array needs this many spare bytes at its end. */
constexpr size_t RECORD_SLACK = 16;

struct Totals {
    unsigned long long counters[GEM_COUNTERS];
    unsigned disorder;
};

/* Passed by value, so it has to stay under the 4 KiB that kernel arguments may take. */
struct Batch {
    const uint8_t *records;
    uint32_t *bins;
    Totals *totals;
    gem_rule rule;
    uint32_t events, streams;
    uint32_t begin[GEM_MAX_STREAMS], end[GEM_MAX_STREAMS];
    uint16_t first_channel[GEM_MAX_STREAMS];
};

__device__ __forceinline__ gem_event read_record(const uint8_t *records, uint32_t index,
                                                 uint32_t first_channel) {
    const size_t offset = size_t(index) * GEM_RECORD_BYTES;
    const uint32_t *words = reinterpret_cast<const uint32_t *>(records + (offset & ~size_t(3)));
    const uint32_t shift = uint32_t(offset) * 8; // of which the funnel takes five bits
    const uint32_t w0 = __ldg(words), w1 = __ldg(words + 1);
    const uint32_t w2 = __ldg(words + 2), w3 = __ldg(words + 3);
    const uint32_t head = __funnelshift_r(w0, w1, shift), middle = __funnelshift_r(w1, w2, shift);
    const uint32_t tail = __funnelshift_r(w2, w3, shift);
    const uint32_t low = __funnelshift_r(head, middle, 24),
                   high = __funnelshift_r(middle, tail, 24);
    return {uint64_t(high) << 32 | low, first_channel + (head & 0xFF), head >> 8 & 0xFFFF};
}

__device__ __forceinline__ uint64_t read_time(const uint8_t *records, uint32_t index) {
    return read_record(records, index, 0).time;
}

} // namespace gem

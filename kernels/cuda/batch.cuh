/* A batch as kernels see it: ranges of one array of records in device memory. */
#pragma once

#include "kernels/cuda/runtime.cuh"

namespace gem {

/* Records are read as whole words, so their array needs this many spare bytes at its end. */
constexpr size_t RECORD_SLACK = 16;

struct Totals;

/* Passed by value, so it has to stay under the 4 KiB that kernel arguments may take. */
struct Batch {
    const uint8_t *records;
    uint32_t *bins;
    Totals *totals; // used by the baselines only
    gem_rule rule;
    gem_record record;
    uint32_t events, streams;
    uint32_t begin[GEM_MAX_STREAMS], end[GEM_MAX_STREAMS];
    uint32_t first_channel[GEM_MAX_STREAMS];
};

/* Counts the cluster in its bin if it is accepted, and returns its outcome. */
__device__ __forceinline__ gem_counter judge_and_bin(const Batch &batch,
                                                     const gem_cluster &cluster) {
    uint64_t bin;
    const gem_counter outcome = gem_rule_judge(&batch.rule, &cluster, &bin);
    if (outcome == GEM_ACCEPTED)
        atomicAdd(&batch.bins[bin], 1);
    return outcome;
}

/* The pack rule has only rows. These forms of gem_axes_slice_bins, gem_rule_judge and judge_and_bin
 * spare its kernels the code for pads. */
__host__ __device__ __forceinline__ uint64_t slice_bins_on_row(const gem_axes &axes) {
    return uint64_t(axes.channels * axes.subdivisions) * axes.charge_bins;
}

__device__ __forceinline__ gem_counter judge_on_row(const gem_rule &rule,
                                                    const gem_cluster &cluster, uint64_t &bin) {
    const gem_counter outcome = gem_cuts_apply(&rule.cuts, &cluster);
    if (outcome != GEM_ACCEPTED)
        return outcome;
    return gem_axes_place_on_row(&rule.axes, &cluster, &bin) == GEM_INSIDE ? GEM_ACCEPTED
                                                                           : GEM_OUT_OF_RANGE;
}

__device__ __forceinline__ gem_counter judge_and_bin_on_row(const Batch &batch,
                                                            const gem_cluster &cluster) {
    uint64_t bin;
    const gem_counter outcome = judge_on_row(batch.rule, cluster, bin);
    if (outcome == GEM_ACCEPTED)
        atomicAdd(&batch.bins[bin], 1);
    return outcome;
}

/* A narrow record, as the four aligned words that hold it. Records 4n further on lie 11n words
 * further. */
struct RecordWords {
    const uint32_t *words;
    uint32_t shift; // in bits; a funnel shift uses only the lowest five

    RecordWords() = default;
    __device__ RecordWords(const uint8_t *records, uint32_t index) {
        const size_t offset = size_t(index) * GEM_NARROW_BYTES;
        words = reinterpret_cast<const uint32_t *>(records + (offset & ~size_t(3)));
        shift = uint32_t(offset) * 8;
    }
    __device__ uint4 load(uint32_t further = 0) const {
        const uint32_t *at = words + further;
        return {__ldg(at), __ldg(at + 1), __ldg(at + 2), __ldg(at + 3)};
    }
    __device__ gem_event decode(uint4 loaded, uint32_t first_channel) const {
        const uint32_t head = __funnelshift_r(loaded.x, loaded.y, shift);
        const uint32_t middle = __funnelshift_r(loaded.y, loaded.z, shift);
        const uint32_t tail = __funnelshift_r(loaded.z, loaded.w, shift);
        const uint32_t low = __funnelshift_r(head, middle, 24);
        const uint32_t high = __funnelshift_r(middle, tail, 24);
        return {uint64_t(high) << 32 | low, first_channel + (head & 0xFF),
                __byte_perm(head, 0, 0x4421)};
    }
};

/* A record's words. Loads that are made before any is decoded wait for memory together. */
template <gem_record RECORD> struct Loaded {
    uint4 words;
    RecordWords narrow;

    Loaded() = default;

    /* A wide record is three aligned words. */
    __device__ Loaded(const uint8_t *records, uint32_t index) {
        if constexpr (RECORD == GEM_NARROW) {
            narrow = RecordWords(records, index);
            words = narrow.load();
        } else {
            const uint32_t *at = reinterpret_cast<const uint32_t *>(records) + 3 * size_t(index);
            words = {__ldg(at), __ldg(at + 1), __ldg(at + 2)};
        }
    }

    __device__ gem_event decode(uint32_t first_channel) const {
        if constexpr (RECORD == GEM_NARROW)
            return narrow.decode(words, first_channel);
        else
            return {uint64_t(words.z) << 32 | words.y, first_channel + (words.x & 0xFFFF),
                    words.x >> 16};
    }
};

template <gem_record RECORD>
__device__ __forceinline__ gem_event read_record(const uint8_t *records, uint32_t index,
                                                 uint32_t first_channel) {
    return Loaded<RECORD>(records, index).decode(first_channel);
}

template <gem_record RECORD>
__device__ __forceinline__ uint64_t read_time(const uint8_t *records, uint32_t index) {
    if constexpr (RECORD == GEM_WIDE)
        return read_record<RECORD>(records, index, 0).time;
    const size_t offset = size_t(index) * GEM_NARROW_BYTES + (GEM_NARROW_BYTES - sizeof(uint64_t));
    // A search's loads are scattered, and then cost by their number and not by their width.
    const uint2 *pairs = reinterpret_cast<const uint2 *>(records + (offset & ~size_t(7)));
    const uint2 low = __ldg(pairs), high = __ldg(pairs + 1);
    const uint32_t shift = uint32_t(offset) * 8, middle = offset & 4 ? high.x : low.y;
    return uint64_t(__funnelshift_r(middle, offset & 4 ? high.y : high.x, shift)) << 32 |
           __funnelshift_r(offset & 4 ? low.y : low.x, middle, shift);
}

/* The low 32 bits of the time of the record before this one. They lie two words before it. */
template <gem_record RECORD>
__device__ __forceinline__ uint32_t read_low_time_before(const uint8_t *records, uint32_t index) {
    if constexpr (RECORD == GEM_NARROW) {
        const RecordWords record(records, index);
        return __funnelshift_r(__ldg(record.words - 2), __ldg(record.words - 1), record.shift);
    } else {
        return __ldg(reinterpret_cast<const uint32_t *>(records) + 3 * size_t(index) - 2);
    }
}

/* For kernels that are compiled once for both records. */
__device__ __forceinline__ gem_event read_event(const Batch &batch, uint32_t stream,
                                                uint32_t index) {
    if (batch.record == GEM_NARROW)
        return read_record<GEM_NARROW>(batch.records, index, batch.first_channel[stream]);
    return read_record<GEM_WIDE>(batch.records, index, batch.first_channel[stream]);
}

} // namespace gem

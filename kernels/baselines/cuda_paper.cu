/* `cuda-paper`: the study's three kernels. Each divides the events equally among its threads.
 *
 *   1. merge_path    a thread finds where its share of the output begins, and merges from there
 *   2. move_ranges   a thread moves both ends of its range forward to a pack boundary
 *   3. analyse_range a thread handles the packs of its range as the sequential program does
 *
 * The study has one merge; more than two streams are merged in pairs, level by level. */
#include "kernels/baselines/cuda_stages.cuh"

namespace gem {
namespace {

struct Range {
    uint32_t begin, end;
};

__device__ Range own_share(uint32_t events, uint32_t share) {
    const size_t begin = thread_number() * share;
    return {uint32_t(min(begin, size_t(events))), uint32_t(min(begin + share, size_t(events)))};
}

template <typename Run>
__global__ void merge_path(Run first, uint32_t first_size, Run second, uint32_t second_size,
                           uint32_t share, Decoded *merged) {
    const Range own = own_share(first_size + second_size, share);
    if (own.begin == own.end)
        return;
    uint32_t a = max(own.begin, second_size) - second_size;
    for (uint32_t limit = min(own.begin, first_size); a < limit;) {
        const uint32_t probe = a + (limit - a) / 2;
        if (first[probe].time <= second[own.begin - probe - 1].time)
            a = probe + 1;
        else
            limit = probe;
    }
    for (uint32_t at = own.begin, b = own.begin - a; at < own.end; at++) {
        const bool take_first =
            b == second_size || (a < first_size && first[a].time <= second[b].time);
        merged[at] = take_first ? first[a++] : second[b++];
    }
}

__global__ void move_ranges(const __grid_constant__ Batch batch, const Decoded *merged,
                            uint32_t share, Range *ranges) {
    Range own = own_share(batch.events, share);
    if (own.begin == own.end)
        return;
    while (own.begin < own.end && !starts_pack(batch.rule, merged, own.begin))
        own.begin++;
    // Once the two ends have met they would move on together, so the range stays empty.
    while (own.begin < own.end && own.end < batch.events &&
           !starts_pack(batch.rule, merged, own.end))
        own.end++;
    ranges[thread_number()] = own;
}

__global__ void __launch_bounds__(1024)
    analyse_range(const __grid_constant__ Batch batch, Decoded *merged, const Range *ranges,
                  uint32_t range_count) {
    __shared__ BlockCounters counters;
    counters.clear();
    const Range own = thread_number() < range_count ? ranges[thread_number()] : Range{};
    for (uint32_t begin = own.begin, end; begin < own.end; begin = end) {
        for (end = begin + 1; end < own.end && !starts_pack(batch.rule, merged, end);)
            end++;
        analyse_pack(batch, merged + begin, end - begin, counters);
    }
    counters.flush(batch.totals);
}

class PaperKernels {
  public:
    explicit PaperKernels(const gem_job &job)
        : block_(job.options.block), share_(job.options.events_per_thread) {}

    bool needs_spare(size_t streams) const {
        return streams > 2;
    }

    gem_status acquire(uint32_t events) {
        CUDA_TRY(cudaMalloc(ranges_.out(), threads_for(events) * sizeof(Range)));
        return GEM_OK;
    }

    void release() {
        ranges_.reset();
    }

    gem_status merge(const Batch &batch, Decoded *&merged, Decoded *&spare, cudaStream_t stream) {
        const Runs runs(batch);
        GEM_TRY(batch.record == GEM_WIDE ? merge_records<GEM_WIDE>(batch, runs, merged, stream)
                                         : merge_records<GEM_NARROW>(batch, runs, merged, stream));
        for (uint32_t width = 2; width < batch.streams; width *= 2, std::swap(merged, spare))
            for (uint32_t s = 0; s < batch.streams; s += 2 * width)
                GEM_TRY(merge_pair<const Decoded *>(merged + runs.at(s),
                                                    merged + runs.at(s + width), runs, s, width,
                                                    spare, stream));
        return GEM_OK;
    }

    gem_status find_ranges(const Batch &batch, const gem_batch &, Decoded *&merged, Decoded *&,
                           cudaStream_t stream) {
        move_ranges<<<grid_for(batch.events), block_, 0, stream>>>(batch, merged, share_, ranges_);
        CUDA_TRY(cudaGetLastError());
        return GEM_OK;
    }

    gem_status analyse(const Batch &batch, const gem_batch &, Decoded *merged, Decoded *,
                       cudaStream_t stream) {
        analyse_range<<<grid_for(batch.events), block_, 0, stream>>>(batch, merged, ranges_,
                                                                     threads_for(batch.events));
        CUDA_TRY(cudaGetLastError());
        return GEM_OK;
    }

  private:
    uint32_t threads_for(uint32_t events) const {
        return blocks_for(events, share_);
    }
    unsigned grid_for(uint32_t events) const {
        return blocks_for(threads_for(events), block_);
    }

    template <gem_record RECORD>
    gem_status merge_records(const Batch &batch, const Runs &runs, Decoded *out,
                             cudaStream_t stream) const {
        for (uint32_t s = 0; s < batch.streams; s += 2)
            GEM_TRY(merge_pair(Records<RECORD>(batch, s),
                               Records<RECORD>(batch, GEM_MIN(s + 1, batch.streams - 1)), runs, s,
                               1, out, stream));
        return GEM_OK;
    }

    template <typename Run>
    gem_status merge_pair(Run first, Run second, const Runs &runs, uint32_t s, uint32_t width,
                          Decoded *out, cudaStream_t stream) const {
        const uint32_t begin = runs.at(s), middle = runs.at(s + width),
                       end = runs.at(s + 2 * width);
        merge_path<<<grid_for(end - begin), block_, 0, stream>>>(first, middle - begin, second,
                                                                 end - middle, share_, out + begin);
        CUDA_TRY(cudaGetLastError());
        return GEM_OK;
    }

    uint32_t block_, share_;
    DeviceArray<Range> ranges_;
};

} // namespace
} // namespace gem

extern "C" const gem_backend gem_backend_cuda_paper =
    gem::backend_of<gem::Baseline<gem::PaperKernels>>(GEM_CUDA_PAPER);

/* `cuda-cub`: the job assembled from CUB. Decode, DeviceMerge in pairs, DeviceSelect for the places
 * where packs start, and then a thread for each pack. Under the local rule, cuda_cub_local.cu
 * takes over after the merge. */
#include "kernels/baselines/cuda_cub_local.cuh"

#if __has_include(<cub/device/device_merge.cuh>)
#include <cub/device/device_merge.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

namespace gem {
namespace {

template <gem_record RECORD>
__global__ void decode(Records<RECORD> records, uint32_t count, Decoded *events) {
    if (thread_number() < count)
        events[thread_number()] = records[uint32_t(thread_number())];
}

struct Earlier {
    __device__ bool operator()(const Decoded &a, const Decoded &b) const {
        return a.time < b.time;
    }
};

struct StartsPack {
    gem_rule rule;
    const Decoded *merged;

    __device__ bool operator()(uint32_t index) const {
        return starts_pack(rule, merged, index);
    }
};

/* The number of packs stays on the device, so the grid is a guess, and strides. */
__global__ void __launch_bounds__(1024)
    analyse_packs(const __grid_constant__ Batch batch, Decoded *merged, const uint32_t *starts,
                  const uint32_t *pack_count) {
    __shared__ BlockCounters counters;
    counters.clear();
    const uint32_t packs = *pack_count;
    for (size_t p = thread_number(); p < packs; p += size_t(gridDim.x) * blockDim.x) {
        const uint32_t end = p + 1 < packs ? starts[p + 1] : batch.events;
        analyse_pack(batch, merged + starts[p], end - starts[p], counters);
    }
    counters.flush(batch.totals);
}

class CubKernels {
  public:
    explicit CubKernels(const gem_job &job)
        : block_(job.options.block), is_local_(job.rule.linking.kind == GEM_LOCAL_RULE),
          linker_(job) {}

    bool needs_spare(size_t streams) const {
        return streams > 1 || is_local_;
    }

    gem_status acquire(uint32_t events) {
        size_t for_merge, for_select;
        CUDA_TRY(merge_pair(nullptr, for_merge, nullptr, 0, events / 2, events, nullptr, nullptr));
        CUDA_TRY(select(nullptr, for_select, {}, events, nullptr));
        scratch_bytes_ = GEM_MAX(for_merge, for_select);
        CUDA_TRY(cudaMalloc(scratch_.out(), scratch_bytes_));
        if (is_local_)
            return linker_.acquire(events);
        CUDA_TRY(cudaMalloc(starts_.out(), size_t(events) * sizeof(uint32_t)));
        CUDA_TRY(cudaMalloc(pack_count_.out(), sizeof(uint32_t)));
        return GEM_OK;
    }

    void release() {
        scratch_.reset();
        starts_.reset();
        pack_count_.reset();
        linker_.release();
    }

    gem_status merge(const Batch &batch, Decoded *&merged, Decoded *&spare, cudaStream_t stream) {
        const Runs runs(batch);
        for (uint32_t s = 0; s < batch.streams; s++) {
            const uint32_t count = runs.at(s + 1) - runs.at(s);
            const unsigned grid = blocks_for(count, block_);
            Decoded *to = merged + runs.at(s);
            if (batch.record == GEM_WIDE)
                decode<<<grid, block_, 0, stream>>>(Records<GEM_WIDE>(batch, s), count, to);
            else
                decode<<<grid, block_, 0, stream>>>(Records<GEM_NARROW>(batch, s), count, to);
            CUDA_TRY(cudaGetLastError());
        }
        for (uint32_t width = 1; width < batch.streams; width *= 2, std::swap(merged, spare))
            for (uint32_t s = 0; s < batch.streams; s += 2 * width)
                CUDA_TRY(merge_pair(scratch_, scratch_bytes_, merged, runs.at(s),
                                    runs.at(s + width), runs.at(s + 2 * width), spare, stream));
        return GEM_OK;
    }

    gem_status find_ranges(const Batch &batch, const gem_batch &source, Decoded *&merged,
                           Decoded *&spare, cudaStream_t stream) {
        if (is_local_)
            return linker_.find_clusters(batch, source.around, merged, spare, stream);
        CUDA_TRY(select(scratch_, scratch_bytes_, {batch.rule, merged}, batch.events, stream));
        return GEM_OK;
    }

    gem_status analyse(const Batch &batch, const gem_batch &source, Decoded *merged, Decoded *spare,
                       cudaStream_t stream) {
        if (is_local_)
            return linker_.judge(batch, merged, spare, source.leftovers, stream);
        constexpr unsigned EVENTS_A_THREAD = 4;
        analyse_packs<<<blocks_for(batch.events, EVENTS_A_THREAD * block_), block_, 0, stream>>>(
            batch, merged, starts_, pack_count_);
        CUDA_TRY(cudaGetLastError());
        return GEM_OK;
    }

  private:
    static cudaError_t merge_pair(void *scratch, size_t &bytes, const Decoded *in, uint32_t begin,
                                  uint32_t middle, uint32_t end, Decoded *out,
                                  cudaStream_t stream) {
        return cub::DeviceMerge::MergeKeys(scratch, bytes, in + begin, middle - begin, in + middle,
                                           end - middle, out + begin, Earlier{}, stream);
    }

    cudaError_t select(void *scratch, size_t &bytes, StartsPack starts_pack, uint32_t events,
                       cudaStream_t stream) const {
        return cub::DeviceSelect::If(scratch, bytes, thrust::counting_iterator<uint32_t>(0),
                                     static_cast<uint32_t *>(starts_),
                                     static_cast<uint32_t *>(pack_count_), events, starts_pack,
                                     stream);
    }

    uint32_t block_;
    bool is_local_;
    CubLinker linker_;
    size_t scratch_bytes_ = 0;
    DeviceArray<uint8_t> scratch_;
    DeviceArray<uint32_t> starts_, pack_count_;
};

} // namespace
} // namespace gem

extern "C" const gem_backend gem_backend_cuda_cub =
    gem::backend_of<gem::Baseline<gem::CubKernels>>(GEM_CUDA_CUB, true);
#else
extern "C" const gem_backend gem_backend_cuda_cub = {
    GEM_CUDA_CUB, false, false, true, [](const gem_options *) {
        return gem_fail(GEM_UNAVAILABLE, "this build's CUDA Toolkit has no cub::DeviceMerge");
    }};
#endif

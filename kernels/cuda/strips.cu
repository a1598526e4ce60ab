#include "kernels/cuda/strips.cuh"

#include <cub/device/device_merge_sort.cuh>

namespace gem {
namespace {

struct IsEarlier {
    __device__ bool operator()(const ulonglong2 &a, const ulonglong2 &b) const {
        return a.x < b.x;
    }
};

/* As two words, a cluster moves in one piece. */
cudaError_t sort(void *scratch, size_t &bytes, gem_strip_cluster *clusters, uint32_t count,
                 cudaStream_t stream) {
    static_assert(sizeof(gem_strip_cluster) == sizeof(ulonglong2));
    static_assert(offsetof(gem_strip_cluster, time) == 0);
    return cub::DeviceMergeSort::SortKeys(scratch, bytes, reinterpret_cast<ulonglong2 *>(clusters),
                                          count, IsEarlier(), stream);
}

} // namespace

gem_status Strips::open(size_t events) {
    room_ = uint32_t(events + 1);
    CUDA_TRY(sort(nullptr, scratch_bytes_, nullptr, room_, nullptr));
    CUDA_TRY(cudaMallocHost(sorted_.out(), room_ * sizeof(gem_strip_cluster)));
    return GEM_OK;
}

gem_status Strips::acquire(cudaStream_t stream) {
    CUDA_TRY(cudaMalloc(found_.out(), room_ * sizeof(gem_strip_cluster)));
    CUDA_TRY(cudaMalloc(scratch_.out(), scratch_bytes_));
    CUDA_TRY(cudaMalloc(count_.out(), sizeof(uint32_t)));
    CUDA_TRY(cudaMemsetAsync(count_, 0, sizeof(uint32_t), stream));
    return GEM_OK;
}

void Strips::release() {
    found_.reset();
    scratch_.reset();
    count_.reset();
}

gem_status Strips::hand_over(gem_matcher *matcher, cudaStream_t stream) {
    uint32_t count;
    CUDA_TRY(cudaMemcpyAsync(&count, count_, sizeof count, cudaMemcpyDeviceToHost, stream));
    CUDA_TRY(cudaMemsetAsync(count_, 0, sizeof count, stream));
    CUDA_TRY(cudaStreamSynchronize(stream));
    if (!matcher || !count)
        return GEM_OK;
    count = GEM_MIN(count, room_);
    size_t bytes = scratch_bytes_;
    CUDA_TRY(sort(scratch_, bytes, found_, count, stream));
    CUDA_TRY(cudaMemcpyAsync(sorted_, found_, count * sizeof(gem_strip_cluster),
                             cudaMemcpyDeviceToHost, stream));
    CUDA_TRY(cudaStreamSynchronize(stream));
    return gem_matcher_lend(matcher, sorted_, count);
}

} // namespace gem

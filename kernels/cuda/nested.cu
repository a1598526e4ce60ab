/* Launches from the GPU, by dynamic parallelism. Only this file is built as relocatable device
 * code, which that needs. */
#include "kernels/cuda/kernels.cuh"

namespace gem {
namespace {

constexpr uint32_t FETCHERS = 256;

/* The block fetches each launch from host memory, and one thread starts it. They run in that order,
 * once this kernel has ended and left them the whole GPU. */
template <gem_record RECORD>
__global__ void __launch_bounds__(FETCHERS) launch_batches(const Launch *launches, size_t count) {
    __shared__ Launch launch;
    for (size_t i = 0; i < count; i++) {
        for (uint32_t word = threadIdx.x; word < sizeof launch / sizeof(uint64_t);
             word += blockDim.x)
            reinterpret_cast<uint64_t *>(&launch)[word] =
                reinterpret_cast<const uint64_t *>(launches + i)[word];
        __syncthreads();
        if (threadIdx.x == 0) {
            analyse_segments<RECORD>
                <<<launch.blocks, ANALYSERS, launch.scratch.layout.size, cudaStreamTailLaunch>>>(
                    launch.batch, launch.scratch);
            cudaError_t error = cudaGetLastError();
            if (error == cudaSuccess) {
                finish_segments<RECORD><<<launch.blocks, FINISHERS, 0, cudaStreamTailLaunch>>>(
                    launch.batch, launch.scratch);
                error = cudaGetLastError();
            }
            if (error != cudaSuccess)
                launch.scratch.faults->launch_error = error;
        }
        __syncthreads();
    }
}

} // namespace

Kernels nested_kernels(gem_record record) {
    return list_kernels(record);
}

gem_status launch_nested(const Launch *launches, size_t count, cudaStream_t stream) {
    if (launches->batch.record == GEM_WIDE)
        launch_batches<GEM_WIDE><<<1, FETCHERS, 0, stream>>>(launches, count);
    else
        launch_batches<GEM_NARROW><<<1, FETCHERS, 0, stream>>>(launches, count);
    CUDA_TRY(cudaGetLastError());
    return GEM_OK;
}

} // namespace gem

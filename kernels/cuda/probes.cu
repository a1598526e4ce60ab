/* What a benchmark needs of the GPU apart from back ends: its ceilings, a cold cache, the profiler.
 */
#include <cuda_profiler_api.h>

#include "kernels/cuda/runtime.cuh"

namespace {

/* The sum is stored only so that the compiler keeps the loads. */
__global__ void read_all(const uint4 *words, size_t count, uint32_t *sum) {
    uint32_t own = 0;
#pragma unroll 4
    for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count;
         i += size_t(gridDim.x) * blockDim.x)
        own += words[i].x ^ words[i].y ^ words[i].z ^ words[i].w;
    if (own == 0x9E3779B1)
        *sum = own;
}

gem_status read_device(uint8_t *device, size_t bytes) {
    constexpr unsigned THREADS = 256, WORDS_A_THREAD = 8;
    const size_t words = bytes / sizeof(uint4) - 1;
    read_all<<<unsigned(words / THREADS / WORDS_A_THREAD + 1), THREADS>>>(
        reinterpret_cast<uint4 *>(device) + 1, words, reinterpret_cast<uint32_t *>(device));
    CUDA_TRY(cudaGetLastError());
    return GEM_OK;
}

} // namespace

gem_status gem_device_flush_cache(void) {
    // Allocated once, and left to the end of the process.
    static uint8_t *ballast;
    static size_t bytes;
    if (!ballast) {
        int cache;
        GEM_TRY(gem::read_attribute(cudaDevAttrL2CacheSize, cache));
        bytes = 2 * size_t(cache);
        CUDA_TRY(cudaMalloc(&ballast, bytes));
        CUDA_TRY(cudaMemset(ballast, 0, bytes));
    }
    // Reading leaves no dirty lines for the next sample to write back.
    GEM_TRY(read_device(ballast, bytes));
    CUDA_TRY(cudaDeviceSynchronize());
    return GEM_OK;
}

gem_status gem_device_time_paths(size_t bytes, size_t samples, double *const ns[GEM_DEVICE_PATHS]) {
    gem::PinnedArray<uint8_t> host;
    gem::DeviceArray<uint8_t> device;
    gem::Event begin, end;
    CUDA_TRY(cudaMallocHost(host.out(), bytes));
    CUDA_TRY(cudaMalloc(device.out(), bytes));
    CUDA_TRY(cudaEventCreate(begin.out()));
    CUDA_TRY(cudaEventCreate(end.out()));
    for (size_t i = 0; i < bytes; i++)
        host[i] = uint8_t(i * 0x9E3779B1u >> 24);
    for (size_t sample = 0; sample <= samples; sample++)
        for (int path = 0; path < GEM_DEVICE_PATHS; path++) {
            GEM_TRY(gem_device_flush_cache());
            CUDA_TRY(cudaEventRecord(begin));
            if (path == GEM_PATH_UPLOAD)
                CUDA_TRY(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice));
            else if (path == GEM_PATH_DOWNLOAD)
                CUDA_TRY(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost));
            else
                GEM_TRY(read_device(device, bytes));
            CUDA_TRY(cudaEventRecord(end));
            CUDA_TRY(cudaEventSynchronize(end));
            float ms;
            CUDA_TRY(cudaEventElapsedTime(&ms, begin, end));
            if (sample > 0)
                ns[path][sample - 1] = ms * 1e6;
        }
    return GEM_OK;
}

gem_status gem_device_set_profiler(bool on) {
    CUDA_TRY(on ? cudaProfilerStart() : cudaProfilerStop());
    return GEM_OK;
}

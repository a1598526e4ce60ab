#include "kernels/cuda/copies.cuh"

namespace gem {
namespace {

constexpr uint32_t MOVERS = 256, QUAD = sizeof(uint4);

struct Bundle {
    static constexpr size_t MOST = 16;
    Copies::Copy of[MOST];
};

/* A row of blocks makes each copy. A thread takes 16 aligned bytes of the source, since PCIe is
 * slow with less. */
__global__ void __launch_bounds__(MOVERS) move_bytes(const __grid_constant__ Bundle bundle) {
    const Copies::Copy &copy = bundle.of[blockIdx.y];
    const uint32_t bytes = uint32_t(copy.bytes);
    const int32_t first =
        int32_t((blockIdx.x * MOVERS + threadIdx.x) * QUAD - uint32_t(uintptr_t(copy.from) % QUAD));
    const uint8_t *const from = copy.from + first;
    uint8_t *const to = copy.to + first;
    if (first < 0 || first + QUAD > bytes) {
        for (uint32_t i = 0; i < QUAD; i++)
            if (first + i < bytes)
                to[i] = __ldg(from + i);
        return;
    }
    const uint4 quad = *reinterpret_cast<const uint4 *>(from);
    if (uintptr_t(to) % QUAD == 0) {
        *reinterpret_cast<uint4 *>(to) = quad;
        return;
    }
    const uint32_t words[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
    for (uint32_t i = 0; i < QUAD; i++)
        to[i] = uint8_t(words[i / 4] >> i % 4 * 8);
}

} // namespace

void Copies::add(void *to, const void *from, size_t bytes) {
    Copy *last = count_ ? &of_[count_ - 1] : nullptr;
    if (last && last->to + last->bytes == to && last->from + last->bytes == from)
        last->bytes += bytes;
    else if (bytes)
        of_[count_++] = {static_cast<uint8_t *>(to), static_cast<const uint8_t *>(from), bytes};
}

gem_status Copies::by_kernel(cudaStream_t stream) const {
    for (size_t done = 0; done < count_; done += Bundle::MOST) {
        Bundle bundle = {};
        size_t count = 0, longest = 0;
        for (; count < GEM_MIN(count_ - done, Bundle::MOST); count++) {
            bundle.of[count] = of_[done + count];
            longest = GEM_MAX(longest, bundle.of[count].bytes);
        }
        const dim3 blocks(uint32_t((longest + QUAD) / (MOVERS * QUAD) + 1), uint32_t(count));
        move_bytes<<<blocks, MOVERS, 0, stream>>>(bundle);
        CUDA_TRY(cudaGetLastError());
    }
    return GEM_OK;
}

gem_status Copies::enqueue(Mover mover, cudaStream_t stream) const {
    if (mover == Mover::kernel)
        return by_kernel(stream);
#if CUDART_VERSION >= 13000 // separate copies leave the link idle for microseconds between them
    if (mover == Mover::engine && count_ > 1) {
        void *targets[GEM_MAX_STREAMS];
        const void *sources[GEM_MAX_STREAMS];
        size_t sizes[GEM_MAX_STREAMS], from_first = 0;
        for (size_t i = 0; i < count_; i++) {
            targets[i] = of_[i].to;
            sources[i] = of_[i].from;
            sizes[i] = of_[i].bytes;
        }
        cudaMemcpyAttributes in_order = {cudaMemcpySrcAccessOrderStream};
        CUDA_TRY(cudaMemcpyBatchAsync(targets, sources, sizes, count_, &in_order, &from_first, 1,
                                      stream));
        return GEM_OK;
    }
#endif
    for (const Copy *copy = of_; copy < of_ + count_; copy++)
        CUDA_TRY(cudaMemcpyAsync(copy->to, copy->from, copy->bytes, cudaMemcpyDefault, stream));
    return GEM_OK;
}

} // namespace gem

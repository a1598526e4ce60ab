/* What the fused pass asks of the GPU beyond plain CUDA C++. */
#pragma once

#include <cub/warp/warp_scan.cuh>

namespace gem {

constexpr uint32_t WARP = 32, ALL_LANES = 0xFFFFFFFF;

__device__ __forceinline__ uint32_t lane() {
    return threadIdx.x % WARP;
}

/* The number goes through a shuffle, from which the compiler learns that a branch on it does not
 * split the warp. */
__device__ __forceinline__ uint32_t warp_number() {
    return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
}

/* Orders this thread's accesses to device memory, for less than __threadfence costs. */
__device__ __forceinline__ void fence() {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

/* The sum over the lanes up to and including this one. */
__device__ __forceinline__ uint32_t warp_prefix_sum(uint32_t value) {
    cub::WarpScan<uint32_t>::TempStorage unused;
    cub::WarpScan<uint32_t>(unused).InclusiveSum(value, value);
    return value;
}

__device__ __forceinline__ uint32_t warp_sum(uint32_t value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(ALL_LANES, value);
#else
    return __shfl_sync(ALL_LANES, warp_prefix_sum(value), WARP - 1);
#endif
}

__device__ __forceinline__ uint64_t warp_min(uint64_t value) {
#if __CUDA_ARCH__ >= 800
    const uint32_t high = __reduce_min_sync(ALL_LANES, uint32_t(value >> 32));
    return uint64_t(high) << 32 |
           __reduce_min_sync(ALL_LANES, value >> 32 == high ? uint32_t(value) : UINT32_MAX);
#else
    for (uint32_t distance = 1; distance < WARP; distance *= 2)
        value = min(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
#endif
}

__device__ __forceinline__ uint64_t warp_max(uint64_t value) {
    return ~warp_min(~value);
}

/* A barrier for `THREADS` threads, in whole warps that may be in different code. */
template <uint32_t NUMBER, uint32_t THREADS> struct Barrier {
    __device__ static void wait() {
        asm volatile("bar.sync %0, %1;" ::"n"(NUMBER), "n"(THREADS) : "memory");
    }
    /* Waits at the barrier, and returns whether any thread said yes. */
    __device__ static bool any(bool yes) {
        uint32_t result;
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, %3, p;"
                     "  selp.u32 %0, 1, 0, p; }"
                     : "=r"(result)
                     : "r"(uint32_t(yes)), "n"(NUMBER), "n"(THREADS)
                     : "memory");
        return result;
    }
    /* The same, but returns how many did. */
    __device__ static uint32_t count(bool yes) {
        uint32_t result;
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.popc.u32 %0, %2, %3, p; }"
                     : "=r"(result)
                     : "r"(uint32_t(yes)), "n"(NUMBER), "n"(THREADS)
                     : "memory");
        return result;
    }
};

/* atomicAdd would wait for an answer here, as it does in any kernel that has a fence. */
__device__ __forceinline__ void count_in(uint32_t *bin, uint32_t count) {
    asm volatile("red.global.add.u32 [%0], %1;" ::"l"(bin), "r"(count));
}

/* Hides from the optimiser how a value came about, where it would rearrange that for the worse. */
template <typename T> __device__ __forceinline__ T opaque(T value) {
    if constexpr (sizeof(T) == 4)
        asm("" : "+r"(value));
    return value;
}

/* To within one unit in the last place. */
__device__ __forceinline__ float reciprocal(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

/* Copies from device memory to shared memory, for the block's first THREADS threads. Since Hopper,
 * the copy engine does it in the background. What is copied is read only once, so it is marked to
 * leave the L2 cache first, which keeps that cache for the bins.
 *
 * All threads call `start`, in teams whose members give the same arguments but for `member`. Later
 * they call `finish`, with a `turn` that alternates between 0 and 1. If they have written to the
 * destination themselves, they call `release` first, before a barrier. */
#if __CUDA_ARCH__ >= 900
template <uint32_t THREADS> class Copier {
  public:
    /* One thread calls this, before a barrier. */
    __device__ void open() {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address(&arrivals_)),
                     "n"(THREADS / WARP)
                     : "memory");
    }

    __device__ void release() {
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }

    __device__ void start(uint4 *to, const uint4 *from, uint32_t count, uint32_t member, uint32_t) {
        if (member == 0)
            asm volatile("{ .reg .b64 policy;"
                         "  createpolicy.fractional.L2::evict_first.b64 policy;"
                         "  mbarrier.expect_tx.shared.b64 [%3], %2;"
                         "  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                         ".L2::cache_hint [%0], [%1], %2, [%3], policy; }" ::"r"(address(to)),
                         "l"(from), "r"(count * 16), "r"(address(&arrivals_))
                         : "memory");
        __syncwarp();
        if (lane() == 0)
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address(&arrivals_))
                         : "memory");
    }

    __device__ void finish(uint32_t turn) {
        asm volatile("{ .reg .pred done;"
                     "  again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
                     "  @!done bra again; }" ::"r"(address(&arrivals_)),
                     "r"(turn)
                     : "memory");
    }

  private:
    __device__ static uint32_t address(const void *shared) {
        return uint32_t(__cvta_generic_to_shared(shared));
    }

    uint64_t arrivals_;
};
#else
template <uint32_t THREADS> class Copier {
  public:
    __device__ void open() {}
    __device__ void release() {}

    __device__ void start(uint4 *to, const uint4 *from, uint32_t count, uint32_t member,
                          uint32_t team) {
#pragma unroll 4
        for (uint32_t i = member; i < count && member < team; i += team)
            to[i] = __ldcs(from + i);
    }

    __device__ void finish(uint32_t) {
        Barrier<1, THREADS>::wait();
    }

    uint64_t unused; // the host lays out shared memory for every architecture alike
};
#endif

/* What lies at this offset in the block's dynamic shared memory. */
template <typename T> __device__ __forceinline__ T *shared_at(uint32_t offset) {
    extern __shared__ uint4 shared_memory[];
    return reinterpret_cast<T *>(reinterpret_cast<uint8_t *>(shared_memory) + offset);
}

} // namespace gem

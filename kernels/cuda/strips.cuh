/* On strip planes, the clusters that pass the cuts on their way to the matcher on the host. */
#pragma once

#include "kernels/cuda/runtime.cuh"

namespace gem {

/* Kernels add to this list in any order. */
struct StripList {
    gem_strip_cluster *of;
    uint32_t *count, room;

    /* Only disorder, which fails the batch, can make more clusters than there is room for. */
    __device__ void add(const gem_strip_cluster &cluster) const {
        if (const uint32_t place = atomicAdd(count, 1); place < room)
            of[place] = cluster;
    }
};

class Strips {
  public:
    /* For a batch of up to this many events. */
    gem_status open(size_t events);
    gem_status acquire(cudaStream_t stream);
    void release();

    StripList list() const {
        return {found_, count_, room_};
    }

    /* Waits for the stream, and empties the list into the matcher, if there is one. */
    gem_status hand_over(gem_matcher *matcher, cudaStream_t stream);

  private:
    uint32_t room_ = 0;
    size_t scratch_bytes_ = 0;
    DeviceArray<gem_strip_cluster> found_;
    DeviceArray<uint32_t> count_;
    DeviceArray<uint8_t> scratch_;
    PinnedArray<gem_strip_cluster> sorted_;
};

} // namespace gem

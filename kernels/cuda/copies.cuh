/* Copies between host memory and device memory, which are listed and then enqueued together. */
#pragma once

#include "kernels/cuda/runtime.cuh"

namespace gem {

/* What moves the bytes. A copy engine works beside the kernels. A kernel of our own starts and ends
 * several microseconds sooner, which suits a small batch that somebody is waiting for. Only the
 * first can reach pageable memory. */
enum class Mover { pageable_engine, engine, kernel };

class Copies {
  public:
    struct Copy {
        uint8_t *to;
        const uint8_t *from;
        size_t bytes;
    };

    /* There is room for one for each stream. One that continues the last is joined to it. */
    void add(void *to, const void *from, size_t bytes);

    gem_status enqueue(Mover mover, cudaStream_t stream) const;

  private:
    gem_status by_kernel(cudaStream_t stream) const;

    Copy of_[GEM_MAX_STREAMS];
    size_t count_ = 0;
};

} // namespace gem

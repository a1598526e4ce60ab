/* With many streams, each gives a tile of the fused pass only a few events, and most of the tile is
 * padding. So they are first merged into one stream of wide records, in device memory. */
#pragma once

#include "kernels/cuda/scratch.cuh"

namespace gem {

class Merger {
  public:
    static constexpr size_t MOST_EVENTS = 64 << 20; // bounds the memory

    static bool suits(const gem_job &job) {
        return job.inflow.streams > MOST_STREAMS;
    }

    gem_status acquire(const gem_job &job, cudaStream_t stream);
    void release();

    /* Enqueues the merge of a batch that has events, and makes `batch` describe the result, which
     * lasts until the next merge. If time goes backwards, this sets `*disorder` on the device. */
    gem_status merge(Batch &batch, uint32_t *disorder, cudaStream_t stream) const;

  private:
    DeviceArray<uint8_t> merged_;
    DeviceArray<uint32_t> edges_;
    uint32_t most_blocks_ = 0;
};

} // namespace gem

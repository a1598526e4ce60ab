/* The fused pass, as the host sees it. */
#pragma once

#include "kernels/cuda/batch.cuh"

namespace gem {

struct Row;
struct Segment;

class FusedPass {
  public:
    /* Sizes the scratch memory for batches of at most `events` events from these streams. */
    gem_status acquire(const gem_streams &input, size_t events, cudaStream_t stream);
    void release();

    /* Enqueues a batch that holds events. */
    gem_status launch(const Batch &batch, cudaStream_t stream) const;

    /* A batch that met disorder leaves the scratch memory dirty; this enqueues its cleaning. */
    gem_status reset(cudaStream_t stream) const;

  private:
    uint32_t blocks_ = 0, channels_ = 0;
    DeviceArray<Row> rows_;
    DeviceArray<Segment> segments_;
};

} // namespace gem

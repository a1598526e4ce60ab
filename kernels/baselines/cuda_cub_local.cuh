/* The local rule of `cuda-cub`, from events in time order to bins and leftovers. */
#pragma once

#include "kernels/baselines/cuda_stages.cuh"

namespace gem {

class CubLinker {
  public:
    explicit CubLinker(const gem_job &job)
        : block_(job.options.block), channels_(job.inflow.channels) {}

    gem_status acquire(uint32_t events);
    void release();

    /* Sorts the events by channel, which may swap the two arrays, and lists their clusters. */
    gem_status find_clusters(const Batch &batch, const gem_surroundings &around, Decoded *&events,
                             Decoded *&spare, cudaStream_t stream);

    /* Counts those clusters, and waits for the events of the ones that reach out of the batch. */
    gem_status judge(const Batch &batch, const Decoded *events, Decoded *spare,
                     gem_events *leftovers, cudaStream_t stream);

  private:
    gem_status sort_by_channel(uint32_t count, Decoded *&events, Decoded *&spare,
                               cudaStream_t stream);
    gem_status link(const Batch &batch, const Decoded *events, cudaStream_t stream);
    gem_status group(const Batch &batch, const gem_surroundings &around, const Decoded *events,
                     cudaStream_t stream);
    gem_status read_number(uint32_t &number, cudaStream_t stream) const;

    uint32_t block_, channels_;
    size_t scratch_bytes_ = 0;
    DeviceArray<uint8_t> scratch_, reaches_out_;
    DeviceArray<uint32_t> keys_[2], values_[2]; // a radix sort goes to and fro between two arrays
    DeviceArray<uint32_t> parents_, channel_starts_, cluster_starts_, cluster_count_;
    DeviceArray<uint32_t> number_;                          // a result that the host waits for
    const uint32_t *labels_ = nullptr, *members_ = nullptr; // in keys_ and values_
};

} // namespace gem

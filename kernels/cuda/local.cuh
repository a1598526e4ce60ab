/* The local rule on the GPU, as the host sees it. local.cu has the kernels. */
#pragma once

#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/strips.cuh"

namespace gem {

struct Tiling;

class LocalPass {
  public:
    /* Each event may be left over, which takes 16 bytes of device memory. */
    static constexpr size_t MOST_EVENTS = 64 << 20;

    explicit LocalPass(const gem_job &job) : job_(job) {}

    gem_status open();
    gem_status acquire(cudaStream_t stream);
    void release();

    /* Enqueues a batch that has events, and the zeroing of its bins from `clear_begin` on. */
    gem_status add(const Batch &batch, const gem_batch &source, size_t clear_begin,
                   cudaStream_t stream);

    /* Waits for the batches, and hands over their leftovers, their counts and any strips. */
    gem_status collect(uint64_t *counters, cudaStream_t stream);

    /* What a batch's last kernel writes to host memory. */
    struct Report {
        static constexpr uint32_t ROOM = 512;
        uint32_t left_over;
        bool disorder;
        gem_event leftovers[ROOM]; // if they fit; a copy would have to queue behind the uploads
    };

  private:
    static constexpr size_t REPORTS = 64;

    Tiling tiling_for(const gem_batch &source) const;
    gem_status finish_batches(cudaStream_t stream);
    size_t pool_events() const;

    const gem_job &job_;
    DeviceArray<gem_event> pool_; // each batch has as many places as events
    DeviceArray<uint64_t> ticks_;
    DeviceArray<uint32_t> starts_, offsets_, counts_, put_off_, disorder_;
    DeviceArray<bool> is_border_;
    DeviceArray<gem_counters> rows_;
    PinnedArray<gem_counters> rows_read_;
    size_t row_count_ = 0;
    PinnedArray<Report> reports_;
    Strips strips_;
    size_t pooled_at_[REPORTS + 1] = {}, batches_ = 0;

    // Where the batches since the last collection count.
    gem_events *leftovers_ = nullptr;
    gem_matcher *matcher_ = nullptr;
    gem_counters *by_slice_ = nullptr;
    uint64_t first_row_ = 0, last_row_ = 0;
    gem_counters totals_ = {};
};

} // namespace gem

/* The fused pass (kernels.cuh), as the host sees it. */
#pragma once

#include "kernels/cuda/launch.cuh"

namespace gem {

class FusedPass {
  public:
    explicit FusedPass(const gem_job &job) : job_(job) {}

    gem_status open();

    /* Allocates the scratch memory, and enqueues its zeroing. */
    gem_status acquire(cudaStream_t stream);
    void release();

    /* Queues a batch, which must have events, with the bins that it is to zero. If there is a
     * `row`, the batch's own counters are to be added to that, and the batch takes up one of the
     * reports. */
    void queue(const Batch &batch, size_t clear_begin, size_t clear_end, uint64_t *row);
    bool has_spare_report() const {
        return rows_due_ < REPORTS;
    }
    void empty_queue() {
        queued_ = 0;
    }
    bool has_queued() const {
        return queued_ > 0;
    }
    bool is_full() const {
        return queued_ == queue_limit_;
    }

    /* Enqueues the kernels of the queued batches. */
    gem_status launch(cudaStream_t stream);

    /* Adds the reports to their rows, which frees them all. The stream must have finished. */
    void read_reports();

    /* Does what read_reports does, and adds to `counters` what was counted since the last call. */
    gem_status collect(uint64_t *counters, cudaStream_t stream);

  private:
    static constexpr size_t REPORTS = 256;

    gem_status fit_to_device(const Kernel &kernel);
    uint32_t blocks_for(size_t events) const;
    uint32_t most_blocks() const;
    uint32_t channels() const;
    size_t pages() const;
    gem_status reset(cudaStream_t stream);

    const gem_job &job_;
    uint32_t resident_blocks_ = 0;
    Layout layout_ = {};
    unsigned long long epoch_ = 0;
    DeviceArray<Ledger> ledger_;
    DeviceArray<Segment> segments_;
    DeviceArray<Row> rows_;
    DeviceArray<unsigned long long> page_states_;
    PinnedArray<Ledger> reports_; // when no row waits for a report, the first is the latest
    uint64_t *row_of_report_[REPORTS];
    size_t rows_due_ = 0;
    Ledger collected_ = {}, last_read_ = {};
    Launcher launcher_;
    Launch queue_[Launcher::MOST_AT_ONCE];
    size_t queued_ = 0;
    size_t queue_limit_ = 1; // doubles, so that the GPU starts at once and then is kept busy
};

} // namespace gem

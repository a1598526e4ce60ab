/* The fused pass (kernels.cuh), as the host sees it. */
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/merger.cuh"

namespace gem {

class FusedPass {
  public:
    explicit FusedPass(const gem_job &job) : job_(job) {}

    gem_status open();

    /* Allocates the scratch memory, and enqueues its zeroing. */
    gem_status acquire(cudaStream_t stream);
    void release();

    /* If the job suits the merger, each batch goes through this first, when nothing is queued. */
    gem_status merge(Batch &batch, cudaStream_t stream) const {
        return merger_.merge(batch, &static_cast<Ledger *>(ledger_)->disorder, stream);
    }

    /* Queues a batch, which must have events, with the bins that it is to zero. */
    void queue(const Batch &batch, size_t clear_begin, size_t clear_end);

    /* The same for as many slices as one launch takes, off the front of `rest`. That is what is
     * left of the source, which the batch describes. Each slice's counters go to its row. */
    gem_status queue_slices(const Batch &batch, const gem_batch &source, size_t clear_begin,
                            gem_streams &rest);

    /* If it has not, nothing may be queued until the reports have been read. */
    bool has_spare_reports() const {
        return reports_due_ + Sections::MOST < REPORTS;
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
    static constexpr size_t REPORTS = 2048;

    gem_status fit_to_device(const Kernel &kernel);
    gem_status choose_waves();
    uint32_t blocks_for(size_t events) const;
    uint32_t most_blocks() const;
    uint32_t channels() const;
    uint32_t streams() const;
    gem_record record() const;
    size_t pages() const;
    gem_status reset(cudaStream_t stream);
    void queue_sections(const Batch &batch, size_t clear_begin, size_t clear_end,
                        const Sections &sections);

    const gem_job &job_;
    uint32_t resident_blocks_ = 0, most_waves_ = 1;
    Layout layout_ = {};
    unsigned long long epoch_ = 0;
    DeviceArray<Ledger> ledger_;
    DeviceArray<Segment> segments_;
    DeviceArray<Row> rows_;
    DeviceArray<unsigned long long> page_states_;
    PinnedArray<Faults> faults_;
    PinnedArray<Counted> reports_;
    PinnedArray<uint32_t> edges_;      // two edges for each report are enough
    uint64_t *row_of_report_[REPORTS]; // null if the batch is not counted by slice
    size_t reports_due_ = 0;
    gem_counters totals_ = {}; // of the reports that were read since the last collection
    Merger merger_;
    Launcher launcher_;
    Launch queue_[Launcher::MOST_AT_ONCE];
    size_t queued_ = 0;
    size_t queue_limit_ = 1; // doubles, so that the GPU starts at once and then is kept busy
};

} // namespace gem

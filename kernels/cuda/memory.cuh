/* The input and the window on their way between host and device. */
#pragma once

#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/copies.cuh"

namespace gem {

constexpr size_t MAX_RECORDS = UINT32_MAX; // kernels index records with 32 bits

/* The most events that a batch of the job can hold. */
size_t batch_capacity(const gem_job &job);

class Input {
  public:
    explicit Input(const gem_job &job) : job_(job) {}

    /* Copies the whole input to pinned or device memory, if the transfer mode asks for that. */
    gem_status place();

    bool is_resident() const {
        return job_.options.transfer == GEM_RESIDENT;
    }

    /* Allocates the pinned buffer of a live stream. */
    gem_status lend(size_t s, size_t bytes, void **memory);

    /* Lists the copies that put the streams end to end. If there is a `staging` area, this first
     * gathers there whatever is not in pinned memory. */
    void prepare(const gem_streams &streams, uint8_t *staging, uint8_t *to, Copies &copies) const;

    /* Enqueues those copies, with no staging. */
    gem_status upload(const gem_streams &streams, uint8_t *to, cudaStream_t stream) const;

    /* Fills in where the streams that have events lie: in `uploaded`, or in the resident input. */
    void describe(const gem_streams &streams, const uint8_t *uploaded, Batch &batch) const;

  private:
    size_t placed_index(size_t s, const gem_span &span) const;
    const uint8_t *find_pinned(size_t s, const gem_span &span) const;

    const gem_job &job_;
    PinnedArray<uint8_t> pinned_;
    DeviceArray<uint8_t> resident_;
    size_t placed_at_[GEM_MAX_STREAMS] = {};
    PinnedArray<uint8_t> lent_[GEM_MAX_STREAMS];
    size_t lent_bytes_[GEM_MAX_STREAMS] = {};
};

/* The window's bins on the device. */
class Window {
  public:
    explicit Window(const gem_job &job) : job_(job) {}

    gem_status open(bool pin_host_window);
    gem_status acquire();
    void release();

    uint32_t *bins() const {
        return bins_;
    }

    /* Enqueues the clearing that the batch asks for. */
    gem_status clear(const gem_batch &source, cudaStream_t stream) const;
    gem_status count(const uint64_t *bins, size_t count, cudaStream_t stream) const;
    gem_status download(size_t begin, size_t end, Mover mover, cudaStream_t stream) const;

  private:
    size_t bytes() const;
    gem_status refuse(const char *place) const;

    const gem_job &job_;
    DeviceArray<uint32_t> bins_;
    Registration registration_;
    uint32_t *host_bins_ = nullptr; // as the GPU addresses them
};

} // namespace gem

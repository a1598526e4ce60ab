/* The input and the window on their way between host and device. */
#pragma once

#include "kernels/cuda/batch.cuh"

namespace gem {

constexpr size_t MAX_RECORDS = UINT32_MAX; // kernels index records with 32 bits

/* The most events that a batch of the job can hold. */
size_t batch_capacity(const gem_job &job);

/* Narrows the batch that describes `whole` to a part of that. */
Batch part_of(const Batch &batch, const gem_streams &whole, const gem_streams &part);

class Input {
  public:
    explicit Input(const gem_job &job) : job_(job) {}

    /* Copies the whole input to pinned or device memory, if the transfer mode asks for that. */
    gem_status place();

    bool is_resident() const {
        return job_.options.transfer == GEM_RESIDENT;
    }

    /* Enqueues copies of the streams, end to end. */
    gem_status upload(const gem_streams &streams, uint8_t *to, cudaStream_t stream) const;

    /* Fills in where the streams that have events lie: in `uploaded`, or in the resident input. */
    void describe(const gem_streams &streams, const uint8_t *uploaded, Batch &batch) const;

  private:
    size_t placed_index(size_t s, const gem_span &span) const;

    const gem_job &job_;
    PinnedArray<uint8_t> pinned_;
    DeviceArray<uint8_t> resident_;
    size_t placed_at_[GEM_MAX_STREAMS] = {};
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
    gem_status download(size_t begin, size_t end, cudaStream_t stream) const;

  private:
    size_t bytes() const;
    gem_status refuse(const char *place) const;

    const gem_job &job_;
    DeviceArray<uint32_t> bins_;
    Registration registration_;
};

} // namespace gem

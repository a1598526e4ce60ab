/* Phases on the GPU. The NVTX range covers the enqueueing, which Nsight projects onto the work it
 * enqueued; the time comes from a pair of CUDA events, and only if the job asks for times. */
#pragma once

#include <new>
#include <nvtx3/nvToolsExtCudaRt.h>

#include "kernels/cuda/runtime.cuh"

namespace gem {

/* A CUDA stream with a name in traces. */
struct Lane : Stream {
    const char *name = "";

    gem_status open(const char *shown) {
        CUDA_TRY(cudaStreamCreateWithFlags(out(), cudaStreamNonBlocking));
        name = shown;
        nvtxNameCudaStreamA(*this, name);
        return GEM_OK;
    }
};

class PhaseTimer {
  public:
    explicit PhaseTimer(gem_phase_times *times) : times_(times) {}
    ~PhaseTimer() {
        while (Interval *interval = first_) {
            first_ = interval->next;
            delete interval;
        }
    }

    template <typename Enqueue> gem_status run(gem_phase phase, const Lane &stream, Enqueue work) {
        GEM_TRY(begin(phase, gem_phase_names[phase], stream));
        const gem_status status = work(), ended = end(stream);
        return status == GEM_OK ? ended : status;
    }

    /* The same in two steps. Call `end` only if this succeeds. */
    gem_status begin(gem_phase phase, const char *name, const Lane &stream) {
        if (times_)
            GEM_TRY(begin_interval(phase, stream));
        gem_range_push(name);
        return GEM_OK;
    }

    gem_status end(const Lane &stream) {
        gem_range_pop();
        if (!times_)
            return GEM_OK;
        CUDA_TRY(cudaEventRecord((*tail_)->end, stream));
        tail_ = &(*tail_)->next;
        return GEM_OK;
    }

    /* Adds up the intervals so far. Their streams have finished. */
    gem_status collect() {
        const Interval *unused = *tail_;
        tail_ = &first_;
        for (const Interval *interval = first_; interval != unused; interval = interval->next) {
            float after_first_ms = 0, ms;
            if (interval != first_)
                CUDA_TRY(cudaEventElapsedTime(&after_first_ms, first_->begin, interval->begin));
            CUDA_TRY(cudaEventElapsedTime(&ms, interval->begin, interval->end));
            const uint64_t begin = first_began_ + int64_t(after_first_ms * 1e6);
            gem_phase_record({interval->phase, begin, begin + uint64_t(ms * 1e6)}, interval->lane,
                             times_);
        }
        return GEM_OK;
    }

  private:
    struct Interval {
        gem_phase phase;
        const char *lane;
        Event begin, end;
        Interval *next = nullptr;
    };

    gem_status begin_interval(gem_phase phase, const Lane &stream) {
        if (!*tail_ && !(*tail_ = new (std::nothrow) Interval))
            return gem_fail_memory();
        Interval &interval = **tail_;
        if (!interval.begin)
            CUDA_TRY(cudaEventCreate(interval.begin.out()));
        if (!interval.end)
            CUDA_TRY(cudaEventCreate(interval.end.out()));
        interval.phase = phase;
        interval.lane = stream.name;
        if (&interval == first_)
            first_began_ = gem_now_ns();
        CUDA_TRY(cudaEventRecord(interval.begin, stream));
        return GEM_OK;
    }

    gem_phase_times *times_;
    uint64_t first_began_ = 0;                     // ties the GPU's clock to the host's
    Interval *first_ = nullptr, **tail_ = &first_; // intervals are kept, and used again next run
};

} // namespace gem

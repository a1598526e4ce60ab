/* What `cuda-paper` and `cuda-cub` share: one CUDA stream that uploads, merges into an array, finds
 * ranges in it, analyses them and downloads, one thing after the other. */
#pragma once

#include <utility>

#include "kernels/cuda/backend.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/timer.cuh"

namespace gem {

/* The counters are kept in several stripes, so that the blocks of a large grid do not all queue for
 * one address. */
struct Totals {
    static constexpr uint32_t STRIPES = 32;
    unsigned long long counters[STRIPES][GEM_COMMON_COUNTERS];

    __device__ void add(gem_counter counter, uint32_t count) {
        atomicAdd(&counters[blockIdx.x % STRIPES][counter], count);
    }
};

/* A decoded event, which one instruction loads or stores. */
struct alignas(16) Decoded : gem_event {};

/* A stream's records, read as decoded events. */
template <gem_record RECORD> struct Records {
    const uint8_t *records;
    uint32_t first, first_channel;

    Records(const Batch &batch, uint32_t s)
        : records(batch.records), first(batch.begin[s]), first_channel(batch.first_channel[s]) {}
    __device__ Decoded operator[](uint32_t index) const {
        return {read_record<RECORD>(records, first + index, first_channel)};
    }
};

/* Where each of a batch's streams starts, when they lie end to end. */
struct Runs {
    uint32_t streams, offset[GEM_MAX_STREAMS + 1] = {};

    explicit Runs(const Batch &batch) : streams(batch.streams) {
        for (uint32_t s = 0; s < streams; s++)
            offset[s + 1] = offset[s] + batch.end[s] - batch.begin[s];
    }
    uint32_t at(uint32_t s) const {
        return offset[GEM_MIN(s, streams)];
    }
};

inline unsigned blocks_for(size_t threads, unsigned block) {
    return unsigned((threads + block - 1) / block);
}

__device__ inline size_t thread_number() {
    return size_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ inline bool starts_pack(const gem_rule &rule, const Decoded *events, uint32_t index) {
    return index == 0 ||
           !gem_linking_joins(&rule.linking, events[index - 1].time, events[index].time);
}

/* A block counts in shared memory, and adds to the global counters once. */
struct BlockCounters {
    uint32_t of[GEM_COMMON_COUNTERS];

    __device__ void clear() {
        for (uint32_t c = threadIdx.x; c < GEM_COMMON_COUNTERS; c += blockDim.x)
            of[c] = 0;
        __syncthreads();
    }
    __device__ void flush(Totals *totals) {
        __syncthreads();
        for (uint32_t c = threadIdx.x; c < GEM_COMMON_COUNTERS; c += blockDim.x)
            if (of[c])
                totals->add(gem_counter(c), of[c]);
    }
};

/* An insertion sort, which a long pack first takes in wider steps (Shell's method). */
__device__ inline void sort_by_channel(Decoded *pack, uint32_t size) {
    uint32_t step = 1;
    while (step < size / 9)
        step = 3 * step + 1;
    for (; step; step /= 3)
        for (uint32_t i = step; i < size; i++) {
            const Decoded moving = pack[i];
            uint32_t place = i;
            for (; place >= step && pack[place - step].channel > moving.channel; place -= step)
                pack[place] = pack[place - step];
            if (place != i)
                pack[place] = moving;
        }
}

/* One thread analyses a pack as the sequential program would. It reorders the pack in place. */
__device__ inline void analyse_pack(const Batch &batch, Decoded *pack, uint32_t size,
                                    BlockCounters &counters) {
    atomicAdd(&counters.of[GEM_PACKS], 1);
    sort_by_channel(pack, size);
    for (const Decoded *next = pack, *end = pack + size; next < end;) {
        gem_cluster cluster = gem_cluster_at(next->channel);
        uint64_t first = UINT64_MAX, last = 0;
        uint32_t channel;
        do {
            uint32_t events = 0, charge = 0;
            for (channel = next->channel; next < end && next->channel == channel;
                 next++, events++) {
                charge += next->charge;
                first = min(first, next->time);
                last = max(last, next->time);
            }
            gem_cluster_add(&cluster, channel, events, charge);
        } while (next < end && gem_readout_adjoins(&batch.rule.readout, channel, next->channel));
        cluster.time = first;
        cluster.span = last - first;
        atomicAdd(&counters.of[judge_and_bin_on_row(batch, cluster)], 1);
    }
}

/* `Kernels` has needs_spare, acquire, release, merge, find_ranges and analyse. The last three
 * work on two arrays of events, and may swap them. */
template <typename Kernels> class Baseline {
  public:
    explicit Baseline(gem_job &job)
        : job_(job), input_(job), window_(job), timer_(job.times), kernels_(job) {}

    gem_status open() {
        if (!gem_streams_are_ordered(job_.input))
            return gem_fail_disorder();
        size_t &chunk = job_.options.chunk;
        chunk = GEM_MIN(chunk ? chunk : SIZE_MAX, gem_job_bytes(&job_, INT32_MAX));
        chunk = GEM_MIN(chunk, gem_job_largest_chunk(&job_));
        GEM_TRY(stream_.open("GPU"));
        GEM_TRY(window_.open(job_.options.transfer != GEM_PAGEABLE));
        CUDA_TRY(cudaMalloc(totals_.out(), sizeof(Totals)));
        CUDA_TRY(cudaMallocHost(host_totals_.out(), sizeof(Totals)));
        return input_.place();
    }

    gem_status acquire() {
        GEM_TRY(window_.acquire());
        if (acquire_arrays(batch_capacity(job_) + 1) != GEM_OK)
            return gem_fail(GEM_FAILED, "%s; a smaller chunk needs less", gem_error_message());
        return GEM_OK;
    }

    void release() {
        window_.release();
        uploaded_.reset();
        events_[0].reset();
        events_[1].reset();
        kernels_.release();
    }

    gem_status add(const gem_batch &source) {
        Batch batch;
        input_.describe(source.streams, uploaded_, batch);
        batch.bins = window_.bins();
        batch.totals = totals_;
        batch.rule = source.rule;
        Decoded *merged = events_[0], *spare = events_[1];
        if (batch.events && !input_.is_resident())
            GEM_TRY(timer_.run(GEM_PHASE_UPLOAD, stream_,
                               [&] { return input_.upload(source.streams, uploaded_, stream_); }));
        if (batch.events) {
            GEM_TRY(timer_.run(GEM_PHASE_MERGE, stream_,
                               [&] { return kernels_.merge(batch, merged, spare, stream_); }));
            GEM_TRY(timer_.run(GEM_PHASE_RANGES, stream_, [&] {
                return kernels_.find_ranges(batch, source, merged, spare, stream_);
            }));
        }
        return timer_.run(GEM_PHASE_ANALYSE, stream_, [&] {
            if (!std::exchange(counting_, true))
                CUDA_TRY(cudaMemsetAsync(totals_, 0, sizeof(Totals), stream_));
            GEM_TRY(window_.clear(source, stream_));
            return batch.events ? kernels_.analyse(batch, source, merged, spare, stream_) : GEM_OK;
        });
    }

    gem_status count(const uint64_t *bins, size_t count) {
        return window_.count(bins, count, stream_);
    }

    gem_status fetch(size_t begin, size_t end) {
        return timer_.run(GEM_PHASE_DOWNLOAD, stream_, [&] {
            return window_.download(begin, end, Mover::pageable_engine, stream_);
        });
    }

    gem_status wait(uint64_t *counters) {
        Totals *totals = host_totals_;
        *totals = {};
        if (std::exchange(counting_, false))
            CUDA_TRY(
                cudaMemcpyAsync(totals, totals_, sizeof *totals, cudaMemcpyDeviceToHost, stream_));
        CUDA_TRY(cudaStreamSynchronize(stream_));
        for (const auto &stripe : totals->counters)
            for (int c = 0; c < GEM_COMMON_COUNTERS; c++)
                counters[c] += stripe[c];
        return timer_.collect();
    }

  private:
    gem_status acquire_arrays(size_t events) {
        if (!input_.is_resident())
            CUDA_TRY(cudaMalloc(uploaded_.out(), gem_job_bytes(&job_, events) + RECORD_SLACK));
        CUDA_TRY(cudaMalloc(events_[0].out(), events * sizeof(Decoded)));
        if (kernels_.needs_spare(job_.input->count))
            CUDA_TRY(cudaMalloc(events_[1].out(), events * sizeof(Decoded)));
        return kernels_.acquire(uint32_t(events));
    }

    gem_job &job_;
    Lane stream_;
    Input input_;
    Window window_;
    PhaseTimer timer_;
    Kernels kernels_;
    DeviceArray<uint8_t> uploaded_;
    DeviceArray<Decoded> events_[2];
    DeviceArray<Totals> totals_;
    PinnedArray<Totals> host_totals_;
    bool counting_ = false; // since the last wait
};

} // namespace gem

/* `cuda`: feeds the fused pass. Three CUDA streams overlap the upload of one chunk, the analysis of
 * the one before, and the download of the slices that earlier ones finished. Chunks go round a few
 * slots of device memory, so the input may be of any size. */
#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/timer.cuh"

namespace gem {
namespace {

constexpr size_t SLOTS = 3;
constexpr size_t MAX_RECORDS = UINT32_MAX; // kernels index records with 32 bits

struct BinList {
    static constexpr uint32_t CAPACITY = 256;
    uint64_t bin[CAPACITY];
};

__global__ void count_bins(uint32_t *bins, const __grid_constant__ BinList list) {
    atomicAdd(&bins[list.bin[threadIdx.x]], 1);
}

/* Lays the streams end to end. One thread cannot copy as fast as the link takes it away. */
void gather(const gem_streams &streams, unsigned threads, uint8_t *to) {
    const size_t bytes = gem_streams_events(&streams) * GEM_RECORD_BYTES;
    const size_t parts = GEM_MIN(threads, bytes / (256 * GEM_KIB) + 1);
#pragma omp parallel for num_threads(parts)
    for (size_t part = 0; part < parts; part++) {
        const size_t begin = bytes * part / parts, end = bytes * (part + 1) / parts;
        size_t at = 0;
        for (const gem_span *span = streams.span; at < end; span++) {
            const size_t next = at + span->events * GEM_RECORD_BYTES;
            const size_t from = GEM_MAX(at, begin), until = GEM_MIN(next, end);
            if (from < until)
                memcpy(to + from, span->records + (from - at), until - from);
            at = next;
        }
    }
}

class Pipeline {
  public:
    explicit Pipeline(gem_job &job) : job_(job), timer_(job.times) {}

    gem_status open() {
        for (Stream *stream : {&upload_, &compute_, &download_})
            CUDA_TRY(cudaStreamCreateWithFlags(stream->out(), cudaStreamNonBlocking));
        CUDA_TRY(cudaEventCreateWithFlags(computed_.out(), cudaEventDisableTiming));
        CUDA_TRY(cudaMalloc(totals_.out(), sizeof(Totals)));
        CUDA_TRY(cudaMallocHost(host_totals_.out(), sizeof(Totals)));
        GEM_TRY(open_window());
        settle_chunk();
        const size_t events = gem_streams_events(job_.input);
        const size_t batch_events = GEM_MIN(events, job_.options.chunk / GEM_RECORD_BYTES);
        GEM_TRY(pass_.open(*job_.input, batch_events, compute_));
        if (transfer() != GEM_RESIDENT)
            GEM_TRY(open_slots(batch_events * GEM_RECORD_BYTES + RECORD_SLACK));
        GEM_TRY(place_input(events));
        CUDA_TRY(cudaStreamSynchronize(compute_));
        return GEM_OK;
    }

    gem_status add(const gem_batch &source) {
        Batch batch = {records_, bins_, totals_, source.rule};
        batch.events = uint32_t(gem_streams_events(&source.streams));
        Slot &slot = slots_[next_slot_];
        const bool uploads = batch.events && transfer() != GEM_RESIDENT;
        if (uploads) {
            next_slot_ = (next_slot_ + 1) % SLOTS;
            batch.records = slot.records;
            GEM_TRY(upload(source.streams, slot));
        }
        describe(source.streams, batch);
        GEM_TRY(timer_.run(GEM_PHASE_ANALYSE, compute_, [&] { return compute(source, batch); }));
        if (uploads)
            CUDA_TRY(cudaEventRecord(slot.analysed, compute_));
        return GEM_OK;
    }

    gem_status count(const uint64_t *bins, size_t count) {
        for (size_t done = 0; done < count; done += BinList::CAPACITY) {
            BinList list;
            const size_t listed = GEM_MIN(count - done, BinList::CAPACITY);
            memcpy(list.bin, bins + done, listed * sizeof *bins);
            count_bins<<<1, unsigned(listed), 0, compute_>>>(bins_, list);
            CUDA_TRY(cudaGetLastError());
        }
        return GEM_OK;
    }

    gem_status fetch(size_t begin, size_t end) {
        CUDA_TRY(cudaEventRecord(computed_, compute_));
        CUDA_TRY(cudaStreamWaitEvent(download_, computed_));
        downloading_ = true;
        return timer_.run(GEM_PHASE_DOWNLOAD, download_, [&] {
            CUDA_TRY(cudaMemcpyAsync(job_.window + begin, bins_ + begin,
                                     (end - begin) * sizeof(uint32_t), cudaMemcpyDeviceToHost,
                                     download_));
            return GEM_OK;
        });
    }

    gem_status wait(uint64_t *counters) {
        Totals *totals = host_totals_;
        *totals = {};
        if (counting_)
            CUDA_TRY(
                cudaMemcpyAsync(totals, totals_, sizeof *totals, cudaMemcpyDeviceToHost, compute_));
        CUDA_TRY(cudaStreamSynchronize(compute_));
        if (downloading_)
            CUDA_TRY(cudaStreamSynchronize(download_));
        counting_ = downloading_ = false;
        GEM_TRY(timer_.collect());
        for (int c = 0; c < GEM_COUNTERS; c++)
            counters[c] += totals->counters[c];
        if (!totals->disorder)
            return GEM_OK;
        GEM_TRY(pass_.reset(compute_));
        return gem_fail_disorder();
    }

  private:
    struct Slot {
        DeviceArray<uint8_t> records;
        PinnedArray<uint8_t> staging; // for pageable input
        Event uploaded, analysed;
    };

    gem_transfer transfer() const {
        return job_.options.transfer;
    }

    /* Small chunks shorten the pipeline's start and end, but each stream's part is a copy of its
     * own. */
    void settle_chunk() {
        size_t &chunk = job_.options.chunk;
        if (!chunk)
            chunk = transfer() == GEM_RESIDENT ? SIZE_MAX
                                               : 16 * GEM_MIB + job_.input->count * GEM_MIB / 2;
        chunk = GEM_MIN(chunk, MAX_RECORDS * GEM_RECORD_BYTES);
    }

    gem_status open_window() {
        const size_t bytes =
            job_.window_slices * gem_rule_slice_bins(&job_.rule) * sizeof(uint32_t);
        const uint64_t shape[3] = {job_.window_slices, gem_rule_positions(&job_.rule),
                                   job_.rule.charge_bins};
        if (check(cudaMalloc(bins_.out(), bytes), "") != GEM_OK)
            return gem_histogram_refuse(shape, "the GPU's free memory");
        if (check(cudaHostRegister(job_.window, bytes, cudaHostRegisterDefault), "") != GEM_OK)
            return gem_histogram_refuse(shape, "pinned memory");
        *window_registration_.out() = job_.window;
        return GEM_OK;
    }

    gem_status open_slots(size_t bytes) {
        for (Slot &slot : slots_) {
            if (check(cudaMalloc(slot.records.out(), bytes), "allocating chunks") != GEM_OK)
                return gem_fail(GEM_FAILED, "%s; use a smaller chunk", gem_error_message());
            if (transfer() == GEM_PAGEABLE)
                CUDA_TRY(cudaMallocHost(slot.staging.out(), bytes));
            CUDA_TRY(cudaEventCreateWithFlags(slot.uploaded.out(), cudaEventDisableTiming));
            CUDA_TRY(cudaEventCreateWithFlags(slot.analysed.out(), cudaEventDisableTiming));
        }
        return GEM_OK;
    }

    /* Copies the whole input, streams end to end, to where the transfer mode wants it. */
    gem_status place_input(size_t events) {
        const gem_streams &input = *job_.input;
        const size_t bytes = events * GEM_RECORD_BYTES + RECORD_SLACK;
        for (size_t s = 1; s < input.count; s++)
            placed_at_[s] = placed_at_[s - 1] + input.span[s - 1].events;
        if (transfer() == GEM_PINNED) {
            CUDA_TRY(cudaMallocHost(pinned_.out(), bytes));
            gather(input, job_.options.threads, pinned_);
        } else if (transfer() == GEM_RESIDENT) {
            if (events > MAX_RECORDS || check(cudaMalloc(records_.out(), bytes), "") != GEM_OK)
                return gem_fail(GEM_FAILED,
                                "%s of input cannot be resident (the limits are the GPU's free "
                                "memory and 2^32 events); use transfer=pinned or pageable",
                                gem_format_bytes(double(bytes)).text);
            for (size_t s = 0; s < input.count; s++)
                CUDA_TRY(cudaMemcpyAsync(
                    records_ + placed_at_[s] * GEM_RECORD_BYTES, input.span[s].records,
                    input.span[s].events * GEM_RECORD_BYTES, cudaMemcpyHostToDevice, compute_));
        }
        return GEM_OK;
    }

    /* The index, in the placed input, of the first of these events of stream `s`. */
    size_t placed_index(size_t s, const gem_span &span) const {
        return placed_at_[s] +
               size_t(span.records - job_.input->span[s].records) / GEM_RECORD_BYTES;
    }

    /* Lists the streams that have events, and where those lie on the device. */
    void describe(const gem_streams &streams, Batch &batch) const {
        size_t packed = 0;
        for (size_t s = 0; s < streams.count; s++) {
            const gem_span &span = streams.span[s];
            if (!span.events)
                continue;
            const size_t begin = transfer() == GEM_RESIDENT ? placed_index(s, span) : packed;
            batch.begin[batch.streams] = uint32_t(begin);
            batch.end[batch.streams] = uint32_t(begin + span.events);
            batch.first_channel[batch.streams++] = uint16_t(span.first_channel);
            packed += span.events;
        }
    }

    gem_status copy_up(const gem_streams &streams, Slot &slot) {
        if (transfer() == GEM_PAGEABLE) {
            CUDA_TRY(cudaMemcpyAsync(slot.records, slot.staging,
                                     gem_streams_events(&streams) * GEM_RECORD_BYTES,
                                     cudaMemcpyHostToDevice, upload_));
            return GEM_OK;
        }
        uint8_t *to = slot.records;
        for (size_t s = 0; s < streams.count; s++) {
            const size_t bytes = streams.span[s].events * GEM_RECORD_BYTES;
            const uint8_t *from = pinned_ + placed_index(s, streams.span[s]) * GEM_RECORD_BYTES;
            if (bytes)
                CUDA_TRY(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, upload_));
            to += bytes;
        }
        return GEM_OK;
    }

    gem_status upload(const gem_streams &streams, Slot &slot) {
        if (transfer() == GEM_PAGEABLE) {
            CUDA_TRY(cudaEventSynchronize(slot.uploaded));
            gather(streams, job_.options.threads, slot.staging);
        }
        CUDA_TRY(cudaStreamWaitEvent(upload_, slot.analysed));
        GEM_TRY(timer_.run(GEM_PHASE_UPLOAD, upload_, [&] { return copy_up(streams, slot); }));
        CUDA_TRY(cudaEventRecord(slot.uploaded, upload_));
        CUDA_TRY(cudaStreamWaitEvent(compute_, slot.uploaded));
        return GEM_OK;
    }

    gem_status compute(const gem_batch &source, const Batch &batch) {
        if (!counting_)
            CUDA_TRY(cudaMemsetAsync(totals_, 0, sizeof(Totals), compute_));
        counting_ = true;
        if (const size_t bins = source.clear_end - source.clear_begin)
            CUDA_TRY(
                cudaMemsetAsync(bins_ + source.clear_begin, 0, bins * sizeof(uint32_t), compute_));
        return batch.events ? pass_.launch(batch, compute_) : GEM_OK;
    }

    gem_job &job_;
    Stream upload_, compute_, download_;
    Event computed_;
    PhaseTimer timer_;
    FusedPass pass_;

    DeviceArray<uint32_t> bins_;
    Registration window_registration_;
    DeviceArray<Totals> totals_;
    PinnedArray<Totals> host_totals_;
    bool counting_ = false, downloading_ = false; // since the last wait

    Slot slots_[SLOTS];
    size_t next_slot_ = 0;
    PinnedArray<uint8_t> pinned_;  // the whole input, if pinned
    DeviceArray<uint8_t> records_; // the whole input, if resident
    size_t placed_at_[GEM_MAX_STREAMS] = {};
};

Pipeline &self(void *state) {
    return *static_cast<Pipeline *>(state);
}

gem_status probe(const gem_options *) {
    gem_device device;
    return gem_device_describe(&device);
}

gem_status open(gem_job *job, void **state) {
    *state = new (std::nothrow) Pipeline(*job);
    return *state ? self(*state).open() : gem_fail_memory();
}

gem_status add(void *state, const gem_batch *batch, uint64_t *) {
    return self(state).add(*batch);
}

gem_status count(void *state, const uint64_t *bins, size_t count) {
    return self(state).count(bins, count);
}

gem_status fetch(void *state, size_t begin, size_t end) {
    return self(state).fetch(begin, end);
}

gem_status wait(void *state, uint64_t *counters) {
    return self(state).wait(counters);
}

void close(void *state) {
    delete &self(state);
}

} // namespace
} // namespace gem

extern "C" const gem_backend gem_backend_cuda = {"cuda",
                                                 "tuned: one fused pass, transfers overlapped",
                                                 GEM_USES_CHUNK | GEM_USES_TRANSFER,
                                                 gem::probe,
                                                 gem::open,
                                                 gem::add,
                                                 gem::count,
                                                 gem::fetch,
                                                 gem::wait,
                                                 gem::close};

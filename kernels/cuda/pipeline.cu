/* `cuda`: feeds the fused pass. Three CUDA streams overlap the upload of one chunk, the analysis of
 * the one before, and the download of the slices that earlier ones finished. Chunks go round a few
 * slots of device memory, so the input may be of any size.
 *
 * A small batch that finds the GPU idle has nothing to overlap with. It takes the express way, on
 * which kernels make the copies, and all lies in one CUDA stream. */
#include "kernels/cuda/backend.cuh"
#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/local.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/timer.cuh"

namespace gem {
namespace {

class Pipeline {
  public:
    explicit Pipeline(gem_job &job)
        : job_(job), input_(job), window_(job), timer_(job.times), pass_(job), local_(job) {}

    gem_status open() {
        GEM_TRY(upload_.open("GPU upload"));
        GEM_TRY(compute_.open("GPU compute"));
        GEM_TRY(download_.open("GPU download"));
        CUDA_TRY(cudaEventCreateWithFlags(computed_.out(), cudaEventDisableTiming));
        if (!gem_job_has_planes(&job_))
            GEM_TRY(window_.open(true));
        settle_chunk();
        GEM_TRY(is_local() ? local_.open() : pass_.open());
        for (Slot &slot : slots_) {
            if (job_.options.transfer == GEM_PAGEABLE)
                CUDA_TRY(cudaMallocHost(slot.staging.out(), bytes_of(slot)));
            CUDA_TRY(cudaEventCreateWithFlags(slot.uploaded.out(), cudaEventDisableTiming));
            CUDA_TRY(cudaEventCreateWithFlags(slot.analysed.out(), cudaEventDisableTiming));
        }
        return input_.place();
    }

    gem_status acquire() {
        if (!gem_job_has_planes(&job_))
            GEM_TRY(window_.acquire());
        for (Slot &slot : slots_)
            if (!input_.is_resident() && check(cudaMalloc(slot.records.out(), bytes_of(slot)),
                                               "allocating chunks") != GEM_OK)
                return gem_fail(GEM_FAILED, "%s; use a smaller chunk", gem_error_message());
        return is_local() ? local_.acquire(compute_) : pass_.acquire(compute_);
    }

    void release() {
        window_.release();
        for (Slot &slot : slots_)
            slot.records.reset();
        pass_.release();
        local_.release();
    }

    gem_status add(const gem_batch &source) {
        const bool is_express =
            !has_uploaded_ && gem_streams_bytes(&source.streams) <= EXPRESS_BYTES;
        Slot &slot = slots_[is_express ? EXPRESS_SLOT : next_slot_];
        Batch batch;
        input_.describe(source.streams, slot.records, batch);
        // The kernel zeroes bins as it goes, which is fast only while there are few of them for
        // each event. Otherwise they are zeroed apart from it.
        const bool clears_apart = source.clear_end - source.clear_begin > 4 * size_t(batch.events);
        if (clears_apart) {
            GEM_TRY(launch_queued());
            GEM_TRY(timer_.run(GEM_PHASE_ANALYSE, compute_,
                               [&] { return window_.clear(source, compute_); }));
        }
        if (!batch.events)
            return GEM_OK;
        batch.bins = window_.bins();
        batch.rule = source.rule;
        if (!input_.is_resident())
            GEM_TRY(is_express ? upload_express(source.streams, slot)
                               : upload(source.streams, slot));
        const size_t clear_begin = clears_apart ? source.clear_end : source.clear_begin;
        if (is_local())
            GEM_TRY(timer_.run(GEM_PHASE_ANALYSE, compute_,
                               [&] { return local_.add(batch, source, clear_begin, compute_); }));
        else
            GEM_TRY(queue(batch, source, clear_begin));
        if (input_.is_resident())
            return pass_.is_full() ? launch_queued() : GEM_OK;
        GEM_TRY(launch_queued());
        if (is_express)
            return GEM_OK;
        CUDA_TRY(cudaEventRecord(slot.analysed, compute_));
        next_slot_ = (next_slot_ + 1) % EXPRESS_SLOT;
        return GEM_OK;
    }

    gem_status count(const uint64_t *bins, size_t count) {
        GEM_TRY(launch_queued());
        return window_.count(bins, count, compute_);
    }

    gem_status fetch(size_t begin, size_t end) {
        GEM_TRY(launch_queued());
        if (!is_overlapping_ && (end - begin) * sizeof(uint32_t) <= EXPRESS_BYTES)
            return timer_.run(GEM_PHASE_DOWNLOAD, compute_, [&] {
                return window_.download(begin, end, Mover::kernel, compute_);
            });
        CUDA_TRY(cudaEventRecord(computed_, compute_));
        CUDA_TRY(cudaStreamWaitEvent(download_, computed_));
        downloading_ = true;
        return timer_.run(GEM_PHASE_DOWNLOAD, download_, [&] { return download(begin, end); });
    }

    gem_status wait(uint64_t *counters) {
        GEM_TRY(launch_queued());
        const gem_status collected = is_local() ? local_.collect(counters, compute_) : GEM_OK;
        CUDA_TRY(cudaStreamSynchronize(compute_));
        if (downloading_)
            CUDA_TRY(cudaStreamSynchronize(download_));
        downloading_ = has_uploaded_ = is_overlapping_ = false;
        GEM_TRY(timer_.collect());
        return is_local() ? collected : pass_.collect(counters, compute_);
    }

    gem_status lend(size_t stream, size_t bytes, void **memory) {
        return input_.lend(stream, bytes, memory);
    }

  private:
    static constexpr size_t EXPRESS_SLOT = 3, EXPRESS_BYTES = 4 * GEM_MIB;

    struct Slot {
        DeviceArray<uint8_t> records;
        PinnedArray<uint8_t> staging; // for pageable input
        Event uploaded, analysed;
    };

    bool is_local() const {
        return job_.rule.linking.kind == GEM_LOCAL_RULE;
    }

    gem_status launch_queued() {
        if (!pass_.has_queued())
            return GEM_OK;
        const gem_status status =
            timer_.run(GEM_PHASE_ANALYSE, compute_, [&] { return pass_.launch(compute_); });
        pass_.empty_queue();
        return status;
    }

    gem_status make_room_in_queue() {
        if (pass_.is_full() || !pass_.has_spare_reports())
            GEM_TRY(launch_queued());
        if (!pass_.has_spare_reports()) {
            CUDA_TRY(cudaStreamSynchronize(compute_));
            pass_.read_reports();
        }
        return GEM_OK;
    }

    gem_status queue(Batch &batch, const gem_batch &source, size_t clear_begin) {
        if (Merger::suits(job_)) {
            GEM_TRY(launch_queued());
            GEM_TRY(timer_.run(GEM_PHASE_MERGE, compute_,
                               [&] { return pass_.merge(batch, compute_); }));
        }
        if (!source.by_slice) {
            GEM_TRY(make_room_in_queue());
            pass_.queue(batch, clear_begin, source.clear_end);
            return GEM_OK;
        }
        for (gem_streams rest = source.streams; gem_streams_events(&rest);
             clear_begin = source.clear_end) {
            GEM_TRY(make_room_in_queue());
            GEM_TRY(pass_.queue_slices(batch, source, clear_begin, rest));
        }
        return GEM_OK;
    }

    /* Small chunks shorten the pipeline's start and end, but each stream's part of a chunk takes a
     * copy of its own, which has a fixed cost. A live call fills and drains the pipeline. */
    void settle_chunk() {
        size_t &chunk = job_.options.chunk;
        if (!chunk && input_.is_resident())
            chunk = SIZE_MAX;
        else if (!chunk)
            chunk = (job_.input ? 32 : 8) * GEM_MIB + job_.inflow.streams * GEM_MIB / 2;
        const size_t most_events = is_local()            ? LocalPass::MOST_EVENTS
                                   : Merger::suits(job_) ? Merger::MOST_EVENTS
                                                         : MAX_RECORDS;
        chunk = GEM_MIN(chunk, gem_job_bytes(&job_, most_events));
        if (gem_job_has_planes(&job_)) // each event may be a cluster, in pinned memory
            chunk = GEM_MIN(chunk, 64 * GEM_MIB);
    }

    size_t bytes_of(const Slot &slot) const {
        const size_t bytes = gem_job_bytes(&job_, batch_capacity(job_));
        return (&slot == &slots_[EXPRESS_SLOT] ? GEM_MIN(bytes, EXPRESS_BYTES) : bytes) +
               RECORD_SLACK;
    }

    gem_status upload_express(const gem_streams &streams, Slot &slot) {
        Copies copies;
        has_uploaded_ = true;
        input_.prepare(streams, slot.staging, slot.records, copies);
        return timer_.run(GEM_PHASE_UPLOAD, compute_,
                          [&] { return copies.enqueue(Mover::kernel, compute_); });
    }

    gem_status upload(const gem_streams &streams, Slot &slot) {
        Copies copies;
        has_uploaded_ = is_overlapping_ = true;
        last_upload_bytes_ = gem_streams_bytes(&streams);
        if (slot.staging)
            CUDA_TRY(cudaEventSynchronize(slot.uploaded));
        input_.prepare(streams, slot.staging, slot.records, copies);
        CUDA_TRY(cudaStreamWaitEvent(upload_, slot.analysed));
        GEM_TRY(timer_.run(GEM_PHASE_UPLOAD, upload_,
                           [&] { return copies.enqueue(Mover::engine, upload_); }));
        CUDA_TRY(cudaEventRecord(slot.uploaded, upload_));
        CUDA_TRY(cudaStreamWaitEvent(compute_, slot.uploaded));
        return GEM_OK;
    }

    /* A download at full speed holds up the requests by which the GPU reads the next chunk. The
     * gaps between small copies let those through. They also slow the download, so they are left
     * only if it would still hide behind an upload. */
    gem_status download(size_t begin, size_t end) {
        constexpr size_t PIECE_BINS = 128 * GEM_KIB / sizeof(uint32_t);
        const bool can_yield = (end - begin) * sizeof(uint32_t) <= last_upload_bytes_ / 4;
        for (const size_t step = can_yield ? PIECE_BINS : end - begin; begin < end; begin += step)
            GEM_TRY(window_.download(begin, GEM_MIN(begin + step, end), Mover::engine, download_));
        return GEM_OK;
    }

    gem_job &job_;
    Lane upload_, compute_, download_;
    Event computed_;
    Input input_;
    Window window_;
    PhaseTimer timer_;
    FusedPass pass_;
    LocalPass local_;
    Slot slots_[EXPRESS_SLOT + 1];
    size_t next_slot_ = 0, last_upload_bytes_ = 0;
    // What has happened since the last wait.
    bool has_uploaded_ = false, is_overlapping_ = false, downloading_ = false;
};

} // namespace
} // namespace gem

extern "C" const gem_backend gem_backend_cuda =
    gem::backend_of<gem::Pipeline, true>(GEM_CUDA, true, true);

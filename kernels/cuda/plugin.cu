/* Runs a plug-in on the GPU as the baselines run: one CUDA stream uploads, has the plug-in work,
 * and downloads. */
#include "kernels/cuda/backend.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/timer.cuh"

extern "C" {
#include "kernels/plugin.h"
}

namespace gem {
namespace {

class GpuPlugin {
  public:
    explicit GpuPlugin(gem_job &job) : job_(job), input_(job), window_(job), timer_(job.times) {
        call_.owner = this;
        call_.begin = [](void *owner, gem_phase phase, const char *name) {
            GpuPlugin &self = *static_cast<GpuPlugin *>(owner);
            return self.timer_.begin(phase, name, self.stream_);
        };
        call_.end = [](void *owner, gem_phase) {
            GpuPlugin &self = *static_cast<GpuPlugin *>(owner);
            return self.timer_.end(self.stream_);
        };
    }
    ~GpuPlugin() {
        gem_plugin_close(&call_);
    }

    gem_status open() {
        if (gem_job_most_events(&job_) > MAX_RECORDS)
            return gem_fail(GEM_INVALID, "a plug-in on the GPU takes fewer than 2^32 events");
        GEM_TRY(stream_.open("GPU"));
        call_.work.cuda_stream = cudaStream_t(stream_);
        GEM_TRY(gem_plugin_open(&call_, &job_));
        GEM_TRY(window_.open(job_.options.transfer != GEM_PAGEABLE));
        CUDA_TRY(cudaMalloc(streams_.out(), sizeof call_.streams));
        CUDA_TRY(cudaMalloc(counters_.out(), sizeof(Counted)));
        CUDA_TRY(cudaMallocHost(host_counters_.out(), sizeof(Counted)));
        CUDA_TRY(cudaMemsetAsync(counters_, 0, sizeof(Counted), stream_));
        return input_.place();
    }

    gem_status acquire() {
        if (!input_.is_resident())
            CUDA_TRY(cudaMalloc(uploaded_.out(), gem_streams_bytes(job_.input) + RECORD_SLACK));
        return window_.acquire();
    }

    void release() {
        window_.release();
        uploaded_.reset();
    }

    gem_status add(const gem_batch &source) {
        GEM_TRY(gem_plugin_prepare(&call_, &source));
        GEM_TRY(window_.clear(source, stream_));
        if (!call_.work.events)
            return GEM_OK;
        Batch batch;
        input_.describe(source.streams, uploaded_, batch);
        for (size_t s = 0, described = 0; s < source.streams.count; s++)
            call_.streams[s].records =
                batch.records +
                (call_.streams[s].events ? gem_job_bytes(&job_, batch.begin[described++]) : 0);
        CUDA_TRY(cudaMemcpyAsync(streams_, call_.streams,
                                 source.streams.count * sizeof *call_.streams, cudaMemcpyDefault,
                                 stream_));
        if (!input_.is_resident())
            GEM_TRY(timer_.run(GEM_PHASE_UPLOAD, stream_,
                               [&] { return input_.upload(source.streams, uploaded_, stream_); }));
        call_.work.device_streams = streams_;
        call_.work.bins = window_.bins();
        call_.work.counters = counters_;
        return gem_plugin_run(&call_);
    }

    gem_status count(const uint64_t *bins, size_t count) {
        return window_.count(bins, count, stream_);
    }

    gem_status fetch(size_t begin, size_t end) {
        return blame(timer_.run(GEM_PHASE_DOWNLOAD, stream_, [&] {
            return window_.download(begin, end, Mover::pageable_engine, stream_);
        }));
    }

    gem_status wait(uint64_t *counters) {
        GEM_TRY(blame(take_counters()));
        gem_plugin_add_counters(counters, host_counters_);
        return timer_.collect();
    }

  private:
    using Counted = unsigned long long[GEM_COUNTERS];

    /* It waits for the whole device, so that work in another CUDA stream is timed too. */
    gem_status take_counters() {
        CUDA_TRY(cudaMemcpyAsync(host_counters_, counters_, sizeof(Counted), cudaMemcpyDefault,
                                 stream_));
        CUDA_TRY(cudaMemsetAsync(counters_, 0, sizeof(Counted), stream_));
        CUDA_TRY(cudaDeviceSynchronize());
        return GEM_OK;
    }

    /* A kernel's fault shows only in a later call. */
    gem_status blame(gem_status status) const {
        return status == GEM_OK
                   ? GEM_OK
                   : gem_fail(status, "after the kernels of %s: %s; compute-sanitizer tells more",
                              job_.options.backend->name, gem_error_message());
    }

    gem_job &job_;
    Lane stream_;
    Input input_;
    Window window_;
    PhaseTimer timer_;
    gem_plugin_call call_ = {};
    DeviceArray<uint8_t> uploaded_;
    DeviceArray<gem_plugin_stream> streams_;
    DeviceArray<unsigned long long> counters_;
    PinnedArray<unsigned long long> host_counters_;
};

} // namespace
} // namespace gem

extern "C" const gem_backend gem_backend_gpu_plugin =
    gem::backend_of<gem::GpuPlugin>(GEM_GPU_PLUGIN);

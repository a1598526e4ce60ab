#include "kernels/cuda/fused.cuh"

#include "kernels/cuda/kernels.cuh"
#include "kernels/cuda/memory.cuh"

namespace gem {

/* Loading a tile ahead takes more shared memory, and so does counting a small slice there. Each is
 * used unless fewer blocks would then fit a multiprocessor. If only one of them fits, the counting
 * is worth more. */
gem_status FusedPass::fit_to_device(const Kernel &kernel) {
    int device, multiprocessors, most_bytes;
    CUDA_TRY(cudaGetDevice(&device));
    CUDA_TRY(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
    CUDA_TRY(cudaDeviceGetAttribute(&most_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    CUDA_TRY(cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  most_bytes));
    const uint64_t slice_bins = gem_axes_slice_bins(&job_.rule.axes);
    const uint32_t countable = slice_bins <= 8192 ? uint32_t(slice_bins) : 0;
    for (const uint32_t counted_bins : {0u, countable})
        for (const bool loads_ahead : {false, true}) {
            const Layout layout = lay_out(job_.inflow.record, uint32_t(job_.inflow.streams),
                                          counted_bins, loads_ahead);
            int each = 0;
            if (layout.size <= uint32_t(most_bytes))
                CUDA_TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                    &each, kernel.function, kernel.threads, layout.size));
            if (uint32_t(multiprocessors * each) >= resident_blocks_) {
                layout_ = layout;
                resident_blocks_ = multiprocessors * each;
            }
        }
    return resident_blocks_ ? GEM_OK
                            : gem_fail(GEM_UNAVAILABLE, "this GPU has too little shared memory");
}

gem_status FusedPass::open() {
    const gem_record record = job_.inflow.record;
    const Kernels kernels =
        job_.options.launch == GEM_LAUNCH_DEVICE ? nested_kernels(record) : list_kernels(record);
    GEM_TRY(fit_to_device(kernels.analyse));
    CUDA_TRY(cudaMallocHost(reports_.out(), REPORTS * sizeof(Ledger)));
    return launcher_.open(job_.options.launch, kernels);
}

uint32_t FusedPass::blocks_for(size_t events) const {
    return uint32_t(GEM_MIN(GEM_MAX(events / LEAST_SEGMENT, 1), resident_blocks_));
}

uint32_t FusedPass::most_blocks() const {
    return blocks_for(batch_capacity(job_));
}

/* Wide records could name more channels than the pack rule takes. */
uint32_t FusedPass::channels() const {
    return GEM_MIN(job_.inflow.channels, uint32_t(GEM_MAX_CHANNELS));
}

size_t FusedPass::pages() const {
    return job_.window_slices * gem_axes_slice_bins(&job_.rule.axes) / Clearing::PAGE_BINS + 1;
}

gem_status FusedPass::acquire(cudaStream_t stream) {
    CUDA_TRY(cudaMalloc(ledger_.out(), sizeof(Ledger)));
    CUDA_TRY(cudaMalloc(segments_.out(), sizeof(Segment) * most_blocks()));
    CUDA_TRY(cudaMalloc(rows_.out(), sizeof(Row) * channels() * most_blocks()));
    CUDA_TRY(cudaMalloc(page_states_.out(), sizeof(*page_states_) * pages()));
    return reset(stream);
}

void FusedPass::release() {
    ledger_.reset();
    segments_.reset();
    rows_.reset();
    page_states_.reset();
}

gem_status FusedPass::reset(cudaStream_t stream) {
    memset(reports_, 0, REPORTS * sizeof(Ledger));
    collected_ = last_read_ = {};
    CUDA_TRY(cudaMemsetAsync(ledger_, 0, sizeof(Ledger), stream));
    CUDA_TRY(cudaMemsetAsync(rows_, 0, sizeof(Row) * channels() * most_blocks(), stream));
    CUDA_TRY(cudaMemsetAsync(page_states_, 0, sizeof(*page_states_) * pages(), stream));
    return GEM_OK;
}

void FusedPass::queue(const Batch &batch, size_t clear_begin, size_t clear_end, uint64_t *row) {
    Ledger *report = reports_ + rows_due_;
    if (row)
        row_of_report_[rows_due_++] = row;
    const Clearing clearing = {clear_begin, clear_end, page_states_, ++epoch_};
    queue_[queued_++] = {batch,
                         {ledger_, report, segments_, rows_, channels(), clearing, layout_},
                         blocks_for(batch.events)};
}

gem_status FusedPass::launch(cudaStream_t stream) {
    queue_limit_ = GEM_MIN(2 * queue_limit_, GEM_COUNT(queue_));
    return launcher_.start(queue_, queued_, stream);
}

void FusedPass::read_reports() {
    for (size_t i = 0; i < rows_due_ && !last_read_.launch_error; i++) {
        const Ledger report = reports_[i];
        for (int c = 0; c < GEM_COMMON_COUNTERS; c++)
            row_of_report_[i][c] += report.counters[c] - last_read_.counters[c];
        last_read_ = report;
    }
    if (rows_due_)
        reports_[0] = last_read_;
    rows_due_ = 0;
}

gem_status FusedPass::collect(uint64_t *counters, cudaStream_t stream) {
    queue_limit_ = 1;
    read_reports();
    const Ledger report = reports_[0];
    if (report.disorder || report.launch_error) {
        GEM_TRY(reset(stream)); // carries may be left half full
        GEM_TRY(check(report.launch_error, "launching from the GPU"));
        return gem_fail_disorder();
    }
    for (int c = 0; c < GEM_COMMON_COUNTERS; c++)
        counters[c] += report.counters[c] - collected_.counters[c];
    collected_ = report;
    return GEM_OK;
}

} // namespace gem

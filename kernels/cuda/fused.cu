#include "kernels/cuda/fused.cuh"

#include "kernels/cuda/kernels.cuh"
#include "kernels/cuda/memory.cuh"

namespace gem {

/* Loading a tile ahead takes more shared memory, and so does counting a small slice there. Each is
 * used unless fewer blocks would then fit a multiprocessor. If only one of them fits, the counting
 * is worth more. */
gem_status FusedPass::fit_to_device(const Kernel &kernel) {
    int most_bytes;
    GEM_TRY(read_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, most_bytes));
    CUDA_TRY(cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  most_bytes));
    const uint64_t slice_bins = gem_axes_slice_bins(&job_.rule.axes);
    const uint32_t countable = slice_bins <= 8192 ? uint32_t(slice_bins) : 0;
    for (const uint32_t counted_bins : {0u, countable})
        for (const bool loads_ahead : {false, true}) {
            const Layout layout = lay_out(record(), streams(), counted_bins, loads_ahead);
            int each = 0;
            if (layout.size <= uint32_t(most_bytes))
                CUDA_TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                    &each, kernel.function, kernel.threads, layout.size));
            if (job_.options.sms * each >= resident_blocks_) {
                layout_ = layout;
                resident_blocks_ = job_.options.sms * each;
            }
        }
    return resident_blocks_ ? GEM_OK
                            : gem_fail(GEM_UNAVAILABLE, "this GPU has too little shared memory");
}

gem_status FusedPass::open() {
    const Kernels kernels = job_.options.launch == GEM_LAUNCH_DEVICE ? nested_kernels(record())
                                                                     : list_kernels(record());
    GEM_TRY(fit_to_device(kernels.analyse));
    GEM_TRY(choose_waves());
    CUDA_TRY(cudaMallocHost(faults_.out(), sizeof(Faults)));
    CUDA_TRY(cudaMallocHost(reports_.out(), REPORTS * sizeof(Counted)));
    CUDA_TRY(cudaMallocHost(edges_.out(), (2 * REPORTS * streams() + 1) * sizeof(uint32_t)));
    return launcher_.open(job_.options.launch, kernels);
}

/* Blocks that run together should count in no more bins than the L2 cache holds. So with large
 * slices, the blocks go through the batch in two waves. That takes more carries, which must
 * then be small. */
gem_status FusedPass::choose_waves() {
    constexpr uint32_t WAVES = 2, MOST_CHANNELS = GEM_MAX_CHANNELS / WAVES;
    int cache_bytes;
    GEM_TRY(read_attribute(cudaDevAttrL2CacheSize, cache_bytes));
    const size_t busy_bytes = GEM_MIN(job_.window_slices, resident_blocks_) *
                              gem_axes_slice_bins(&job_.rule.axes) * sizeof(uint32_t);
    most_waves_ = busy_bytes > size_t(cache_bytes) && channels() <= MOST_CHANNELS ? WAVES : 1;
    return GEM_OK;
}

uint32_t FusedPass::blocks_for(size_t events) const {
    constexpr size_t WORTH_A_WAVE = 32768; // events a block
    const size_t waves = GEM_MIN(GEM_MAX(events / resident_blocks_ / WORTH_A_WAVE, 1), most_waves_);
    return uint32_t(GEM_MIN(GEM_MAX(events / LEAST_SEGMENT, 1), waves * resident_blocks_));
}

uint32_t FusedPass::most_blocks() const {
    return blocks_for(batch_capacity(job_));
}

/* Wide records could name more channels than the pack rule takes. */
uint32_t FusedPass::channels() const {
    return GEM_MIN(job_.inflow.channels, uint32_t(GEM_MAX_CHANNELS));
}

uint32_t FusedPass::streams() const {
    return Merger::suits(job_) ? 1 : uint32_t(job_.inflow.streams);
}

gem_record FusedPass::record() const {
    return Merger::suits(job_) ? GEM_WIDE : job_.inflow.record;
}

size_t FusedPass::pages() const {
    return job_.window_slices * gem_axes_slice_bins(&job_.rule.axes) / Clearing::PAGE_BINS + 1;
}

gem_status FusedPass::acquire(cudaStream_t stream) {
    CUDA_TRY(cudaMalloc(ledger_.out(), sizeof(Ledger)));
    CUDA_TRY(cudaMalloc(segments_.out(), sizeof(Segment) * most_blocks()));
    CUDA_TRY(cudaMalloc(rows_.out(), sizeof(Row) * channels() * most_blocks()));
    CUDA_TRY(cudaMalloc(page_states_.out(), sizeof(*page_states_) * pages()));
    if (Merger::suits(job_))
        GEM_TRY(merger_.acquire(job_, stream));
    return reset(stream);
}

void FusedPass::release() {
    merger_.release();
    ledger_.reset();
    segments_.reset();
    rows_.reset();
    page_states_.reset();
}

gem_status FusedPass::reset(cudaStream_t stream) {
    *faults_ = {};
    reports_due_ = 0;
    memset(totals_, 0, sizeof totals_);
    CUDA_TRY(cudaMemsetAsync(ledger_, 0, sizeof(Ledger), stream));
    CUDA_TRY(cudaMemsetAsync(rows_, 0, sizeof(Row) * channels() * most_blocks(), stream));
    CUDA_TRY(cudaMemsetAsync(page_states_, 0, sizeof(*page_states_) * pages(), stream));
    return GEM_OK;
}

void FusedPass::queue_sections(const Batch &batch, size_t clear_begin, size_t clear_end,
                               const Sections &sections) {
    const Clearing clearing = {clear_begin, clear_end, page_states_, ++epoch_};
    queue_[queued_++] = {batch,
                         {ledger_, reports_ + reports_due_, faults_, segments_, rows_, channels(),
                          clearing, layout_, sections},
                         sections.first_segment[sections.count]};
    reports_due_ += sections.count;
}

void FusedPass::queue(const Batch &batch, size_t clear_begin, size_t clear_end) {
    row_of_report_[reports_due_] = nullptr;
    queue_sections(batch, clear_begin, clear_end,
                   {nullptr, 1, {0, uint16_t(blocks_for(batch.events))}});
}

/* Notes where `rest` begins in the batch, which leaves out the streams that have no events. */
static uint32_t *note_edge(const Batch &batch, const gem_streams &whole, const gem_streams &rest,
                           uint32_t *edge) {
    if (batch.streams == 1) { // which may be all of them, merged
        *edge = batch.end[0] - uint32_t(gem_streams_events(&rest));
        return edge + 1;
    }
    for (size_t s = 0, described = 0; s < whole.count; s++)
        if (whole.span[s].events)
            *edge++ = batch.end[described++] - uint32_t(rest.span[s].events);
    return edge;
}

gem_status FusedPass::queue_slices(const Batch &batch, const gem_batch &source, size_t clear_begin,
                                   gem_streams &rest) {
    uint32_t *edge = edges_ + 2 * reports_due_ * streams();
    Sections sections = {edge};
    size_t events[Sections::MOST], total = 0;
    edge = note_edge(batch, source.streams, rest, edge);
    while (sections.count < GEM_MIN(Sections::MOST, most_blocks()) && gem_streams_events(&rest)) {
        gem_streams part;
        uint64_t slice;
        if (!gem_streams_take_slice(&rest, &source.rule, &part, &slice))
            return gem_fail_disorder();
        edge = note_edge(batch, source.streams, rest, edge);
        total += events[sections.count] = gem_streams_events(&part);
        source.by_slice[slice][GEM_EVENTS] += events[sections.count];
        row_of_report_[reports_due_ + sections.count++] = source.by_slice[slice];
    }
    // Each section gets a block, and its share of the other blocks if it can keep them busy.
    const size_t spare = most_blocks() - sections.count;
    for (uint32_t i = 0; i < sections.count; i++)
        sections.first_segment[i + 1] =
            uint16_t(sections.first_segment[i] +
                     GEM_MIN(1 + spare * events[i] / total, blocks_for(events[i])));
    if (events[0] == batch.events)
        sections.edges = nullptr;
    queue_sections(batch, clear_begin, source.clear_end, sections);
    return GEM_OK;
}

gem_status FusedPass::launch(cudaStream_t stream) {
    queue_limit_ = GEM_MIN(2 * queue_limit_, GEM_COUNT(queue_));
    return launcher_.start(queue_, queued_, stream);
}

void FusedPass::read_reports() {
    for (size_t i = 0; i < reports_due_; i++)
        for (int c = 0; c < GEM_COMMON_COUNTERS; c++) {
            totals_[c] += reports_[i][c];
            if (row_of_report_[i])
                row_of_report_[i][c] += reports_[i][c];
        }
    reports_due_ = 0;
}

gem_status FusedPass::collect(uint64_t *counters, cudaStream_t stream) {
    queue_limit_ = 1;
    if (const Faults faults = *faults_; faults.disorder || faults.launch_error) {
        GEM_TRY(reset(stream)); // carries may be left half full
        GEM_TRY(check(faults.launch_error, "launching from the GPU"));
        return gem_fail_disorder();
    }
    read_reports();
    gem_counters_add(counters, totals_);
    memset(totals_, 0, sizeof totals_);
    return GEM_OK;
}

} // namespace gem

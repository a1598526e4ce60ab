#include "kernels/cuda/memory.cuh"

namespace gem {

static void append(const gem_span &span, size_t begin, Batch &batch) {
    batch.begin[batch.streams] = uint32_t(begin);
    batch.end[batch.streams] = uint32_t(begin + span.events);
    batch.first_channel[batch.streams++] = span.first_channel;
    batch.events += uint32_t(span.events);
}

size_t batch_capacity(const gem_job &job) {
    return GEM_MIN(gem_job_most_events(&job), gem_job_chunk_events(&job));
}

gem_status Input::place() {
    if (job_.options.transfer == GEM_PAGEABLE)
        return GEM_OK;
    const gem_streams &input = *job_.input;
    const size_t events = gem_streams_events(&input);
    const size_t bytes = gem_streams_bytes(&input) + RECORD_SLACK;
    for (size_t s = 1; s < input.count; s++)
        placed_at_[s] = placed_at_[s - 1] + input.span[s - 1].events;
    if (job_.options.transfer == GEM_PINNED) {
        CUDA_TRY(cudaMallocHost(pinned_.out(), bytes));
        gem_streams_gather(&input, job_.options.threads, pinned_);
    } else {
        if (events > MAX_RECORDS || check(cudaMalloc(resident_.out(), bytes), "") != GEM_OK)
            return gem_fail(GEM_FAILED,
                            "%s of input cannot be resident (the limits are the GPU's free memory "
                            "and 2^32 events); use transfer=pinned or pageable",
                            gem_format_bytes(double(bytes)).text);
        GEM_TRY(upload(input, resident_, nullptr));
        CUDA_TRY(cudaStreamSynchronize(nullptr));
    }
    return GEM_OK;
}

/* The index, in the placed input, of the first of these events of stream `s`. */
size_t Input::placed_index(size_t s, const gem_span &span) const {
    return placed_at_[s] + gem_span_index_of(&job_.input->span[s], &span);
}

/* The slack also keeps two buffers from touching, where one copy could not span both. */
gem_status Input::lend(size_t s, size_t bytes, void **memory) {
    if (check(cudaMallocHost(lent_[s].out(), bytes + RECORD_SLACK), "") != GEM_OK)
        return gem_fail(GEM_FAILED, "a buffer of %s does not fit in pinned memory",
                        gem_format_bytes(double(bytes)).text);
    lent_bytes_[s] = bytes;
    *memory = lent_[s];
    return GEM_OK;
}

/* Where these events of stream `s` lie in pinned memory, or null. */
const uint8_t *Input::find_pinned(size_t s, const gem_span &span) const {
    if (pinned_)
        return pinned_ + gem_job_bytes(&job_, placed_index(s, span));
    const size_t offset = uintptr_t(span.records) - uintptr_t(static_cast<uint8_t *>(lent_[s]));
    return offset < lent_bytes_[s] && gem_span_bytes(&span) <= lent_bytes_[s] - offset
               ? span.records
               : nullptr;
}

void Input::prepare(const gem_streams &streams, uint8_t *staging, uint8_t *to,
                    Copies &copies) const {
    gem_streams pageable;
    pageable.count = 0;
    size_t staged = 0;
    for (size_t s = 0; s < streams.count; s++) {
        const gem_span &span = streams.span[s];
        const size_t bytes = gem_span_bytes(&span);
        const uint8_t *from = find_pinned(s, span);
        if (!from && staging) {
            pageable.span[pageable.count++] = span;
            from = staging + staged;
            staged += bytes;
        }
        copies.add(to, from ? from : span.records, bytes);
        to += bytes;
    }
    if (staged)
        gem_streams_gather(&pageable, job_.options.threads, staging);
}

gem_status Input::upload(const gem_streams &streams, uint8_t *to, cudaStream_t stream) const {
    Copies copies;
    prepare(streams, nullptr, to, copies);
    return copies.enqueue(pinned_ ? Mover::engine : Mover::pageable_engine, stream);
}

void Input::describe(const gem_streams &streams, const uint8_t *uploaded, Batch &batch) const {
    batch.records = is_resident() ? resident_ : uploaded;
    batch.record = job_.inflow.record;
    batch.events = batch.streams = 0;
    for (size_t s = 0; s < streams.count; s++) {
        const gem_span &span = streams.span[s];
        if (span.events)
            append(span, is_resident() ? placed_index(s, span) : batch.events, batch);
    }
}

size_t Window::bytes() const {
    return job_.window_slices * gem_axes_slice_bins(&job_.rule.axes) * sizeof(uint32_t);
}

gem_status Window::refuse(const char *place) const {
    const uint64_t shape[3] = {job_.window_slices, gem_axes_positions(&job_.rule.axes),
                               job_.rule.axes.charge_bins};
    return gem_histogram_refuse(shape, place);
}

gem_status Window::open(bool pin_host_window) {
    GEM_TRY(acquire());
    if (!pin_host_window)
        return GEM_OK;
    if (check(cudaHostRegister(job_.window, bytes(), cudaHostRegisterDefault), "") != GEM_OK)
        return refuse("pinned memory");
    *registration_.out() = job_.window;
    CUDA_TRY(cudaHostGetDevicePointer(&host_bins_, job_.window, 0));
    return GEM_OK;
}

gem_status Window::acquire() {
    if (!bins_ && check(cudaMalloc(bins_.out(), bytes()), "") != GEM_OK)
        return refuse("the GPU's free memory");
    return GEM_OK;
}

void Window::release() {
    if (job_.options.transfer != GEM_RESIDENT)
        bins_.reset();
}

gem_status Window::clear(const gem_batch &source, cudaStream_t stream) const {
    if (const size_t bins = source.clear_end - source.clear_begin)
        CUDA_TRY(cudaMemsetAsync(bins_ + source.clear_begin, 0, bins * sizeof(uint32_t), stream));
    return GEM_OK;
}

namespace {

struct BinList {
    static constexpr uint32_t CAPACITY = 256;
    uint64_t bin[CAPACITY];
};

__global__ void count_bins(uint32_t *bins, const __grid_constant__ BinList list) {
    atomicAdd(&bins[list.bin[threadIdx.x]], 1);
}

} // namespace

gem_status Window::count(const uint64_t *bins, size_t count, cudaStream_t stream) const {
    for (size_t done = 0; done < count; done += BinList::CAPACITY) {
        BinList list;
        const size_t listed = GEM_MIN(count - done, BinList::CAPACITY);
        memcpy(list.bin, bins + done, listed * sizeof *bins);
        count_bins<<<1, unsigned(listed), 0, stream>>>(bins_, list);
        CUDA_TRY(cudaGetLastError());
    }
    return GEM_OK;
}

gem_status Window::download(size_t begin, size_t end, Mover mover, cudaStream_t stream) const {
    Copies copies;
    copies.add((mover == Mover::kernel ? host_bins_ : job_.window) + begin, bins_ + begin,
               (end - begin) * sizeof(uint32_t));
    return copies.enqueue(mover, stream);
}

} // namespace gem

/* The local rule on the GPU. A batch is divided into tiles by time, and a block sifts each
 * (sifting.cuh). What a tile leaves over lies near its ends. So the leftovers of several tiles are
 * sifted together, as a wider tile, then those of several of these, and so on. The little that the
 * widest leaves goes to the driver. On a row with few events at a time, the tiles are only skimmed
 * (skim.cuh), which leaves more over and is much cheaper.
 *
 * Leftovers stay in a pool with a place for every event. A tile's are at the rank of its first. */
#include "kernels/cuda/local.cuh"

#include "kernels/cuda/cleaner.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sifting.cuh"
#include "kernels/cuda/skim.cuh"

namespace gem {
namespace {

constexpr uint32_t SEARCHERS = 128, BINS_A_WARP = 2048;

/* A row of blocks searches each stream, so that neighbouring threads mostly load the same. They
 * spend their time waiting for memory, and further rows zero the bins meanwhile. */
__global__ void find_edges(const __grid_constant__ Batch batch,
                           const __grid_constant__ Tiling tiling, size_t clear_begin,
                           size_t clear_end) {
    const uint32_t edge = blockIdx.x * SEARCHERS + threadIdx.x, s = blockIdx.y;
    if (s >= batch.streams) {
        const size_t warp = (size_t(s - batch.streams) * gridDim.x * SEARCHERS + edge) / WARP;
        const size_t begin = min(clear_begin + warp * BINS_A_WARP, clear_end);
        return zero_bins(batch.bins, begin, min(begin + BINS_A_WARP, clear_end));
    }
    if (edge > tiling.tiles)
        return;
    const uint64_t tick = edge_tick(batch, tiling, edge);
    tiling.starts[edge * batch.streams + s] =
        edge == 0              ? batch.begin[s]
        : edge == tiling.tiles ? batch.end[s]
                               : search(batch, s, batch.begin[s], batch.end[s], tick, true);
    if (s == 0)
        tiling.ticks[edge] = tick;
    if (s == 0 && edge == 0)
        *tiling.put_off = 0;
}

__global__ void write_report(const __grid_constant__ Tiling tiling, LocalPass::Report *report) {
    const uint32_t count = tiling.counts[0];
    const bool disorder = __syncthreads_or(*tiling.disorder);
    if (!disorder && threadIdx.x < count)
        report->leftovers[threadIdx.x] = tiling.pool[threadIdx.x];
    if (threadIdx.x == 0) {
        report->left_over = count;
        report->disorder = disorder;
        *tiling.disorder = false;
    }
}

/* Moves the counts to host memory, which takes less time than a copy and a clearing. */
__global__ void take_counts(uint64_t *counts, size_t size, uint64_t *taken) {
    if (const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < size) {
        taken[i] = counts[i];
        counts[i] = 0;
    }
}

struct Sieves {
    void (*of_tiles[2])(Batch, Tiling); // by gem_record
    void (*of_leftovers)(Batch, Tiling, uint32_t, uint32_t);
};

template <gem_readout_layout LAYOUT>
const Sieves sieves_on = {{sift_tiles<LAYOUT, GEM_NARROW>, sift_tiles<LAYOUT, GEM_WIDE>},
                          sift_leftovers<LAYOUT>};

const Sieves &sieves_for(const gem_readout &readout) {
    return readout.layout == GEM_ROW         ? sieves_on<GEM_ROW>
           : readout.layout == GEM_SQUARE    ? sieves_on<GEM_SQUARE>
           : readout.layout == GEM_HEXAGONAL ? sieves_on<GEM_HEXAGONAL>
                                             : sieves_on<GEM_XY>;
}

/* As many parts as a sieve is likely to hold the leftovers of. A cluster lasts about max_gap, so
 * each end of a part leaves the events of about twice that. There is room for twice as many. */
uint32_t parts_for(const Batch &batch, const Tiling &tiling) {
    const double rate = batch.events / (double(tiling.latest - tiling.earliest) + 1);
    const double left_over = 2 * 2 * (batch.rule.linking.max_gap + 1.0) * rate;
    return uint32_t(std::clamp<double>(SIEVE_EVENTS / (2 * left_over), FEW_PARTS, MOST_PARTS));
}

/* Tiles leave room for the rate to fluctuate. An overfull one delays the skimmer more. */
uint32_t tiles_for(size_t events, bool skims) {
    return uint32_t(events / (SIEVE_EVENTS * (skims ? 6 : 7) / 8) + 1);
}

void launch_search(const Batch &batch, const Tiling &tiling, size_t clear_begin, size_t clear_end,
                   cudaStream_t stream) {
    const uint32_t blocks = tiling.tiles / SEARCHERS + 1;
    const size_t bins_a_row = size_t(blocks) * SEARCHERS / WARP * BINS_A_WARP;
    const uint32_t rows =
        batch.streams + uint32_t((clear_end - clear_begin + bins_a_row - 1) / bins_a_row);
    find_edges<<<dim3(blocks, rows), SEARCHERS, 0, stream>>>(batch, tiling, clear_begin, clear_end);
}

void launch_sifting(const Batch &batch, const Tiling &tiling, bool skims, LocalPass::Report *report,
                    cudaStream_t stream) {
    constexpr uint32_t PUT_OFF_BLOCKS = 384;
    constexpr size_t BYTES = sizeof(SieveMemory);
    const Sieves &own = sieves_for(batch.rule.readout);
    const uint32_t tiles = tiling.tiles;
    if (skims) {
        SliceAxes axes;
        axes.set(batch.rule);
        skim_tiles<<<(tiles - 1) / SKIMMERS + 1, SKIMMERS * WARP, 0, stream>>>(batch, tiling, axes);
        sift_put_off<<<min(tiles, PUT_OFF_BLOCKS), SIEVE_THREADS, BYTES, stream>>>(batch, tiling);
    } else {
        own.of_tiles[batch.record]<<<tiles, SIEVE_THREADS, BYTES, stream>>>(batch, tiling);
    }
    const uint32_t parts = parts_for(batch, tiling);
    for (uint32_t step = 1; step < tiles; step *= parts)
        own.of_leftovers<<<(tiles - 1) / (parts * step) + 1, SIEVE_THREADS, BYTES, stream>>>(
            batch, tiling, step, parts);
    write_report<<<1, LocalPass::Report::ROOM, 0, stream>>>(tiling, report);
}

} // namespace

/* Room for a few batches, so that the host seldom has to wait for one. To match, it always does. */
size_t LocalPass::pool_events() const {
    const size_t batches = gem_job_has_planes(&job_) ? 1 : 8;
    return GEM_MIN(gem_job_most_events(&job_),
                   GEM_MIN(batches * batch_capacity(job_), MOST_EVENTS)) +
           1;
}

gem_status LocalPass::open() {
    const Sieves &own = sieves_for(job_.rule.readout);
    for (const void *kernel : {(const void *)own.of_tiles[job_.inflow.record],
                               (const void *)sift_put_off, (const void *)own.of_leftovers})
        CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      sizeof(SieveMemory)));
    if (const bool *flags = job_.inflow.is_border) {
        CUDA_TRY(cudaMalloc(is_border_.out(), job_.inflow.channels));
        CUDA_TRY(cudaMemcpy(is_border_, flags, job_.inflow.channels, cudaMemcpyHostToDevice));
        CUDA_TRY(cudaStreamSynchronize(nullptr));
    }
    CUDA_TRY(cudaMallocHost(reports_.out(), REPORTS * sizeof(Report)));
    return gem_job_has_planes(&job_) ? strips_.open(batch_capacity(job_)) : GEM_OK;
}

gem_status LocalPass::acquire(cudaStream_t stream) {
    const size_t edges = tiles_for(batch_capacity(job_), true) + 1;
    CUDA_TRY(cudaMalloc(pool_.out(), pool_events() * sizeof(gem_event)));
    CUDA_TRY(cudaMalloc(ticks_.out(), edges * sizeof(uint64_t)));
    CUDA_TRY(cudaMalloc(starts_.out(), edges * GEM_MAX(job_.inflow.streams, 1) * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(offsets_.out(), edges * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(counts_.out(), edges * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(put_off_.out(), edges * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(disorder_.out(), sizeof(uint32_t)));
    CUDA_TRY(cudaMemsetAsync(disorder_, 0, sizeof(uint32_t), stream));
    return gem_job_has_planes(&job_) ? strips_.acquire(stream) : GEM_OK;
}

void LocalPass::release() {
    for (DeviceArray<uint32_t> *array : {&starts_, &offsets_, &counts_, &put_off_, &disorder_})
        array->reset();
    pool_.reset();
    ticks_.reset();
    strips_.release();
}

/* All but the division into tiles. */
Tiling LocalPass::tiling_for(const gem_batch &source) const {
    Tiling tiling = {};
    tiling.earliest = gem_streams_earliest(&source.streams);
    tiling.latest = gem_streams_latest(&source.streams);
    tiling.around = source.around;
    tiling.ticks = ticks_;
    tiling.starts = starts_;
    tiling.offsets = offsets_;
    tiling.counts = counts_;
    tiling.pool = pool_ + pooled_at_[batches_];
    tiling.disorder = disorder_;
    tiling.put_off = put_off_;
    tiling.outcomes = {
        reinterpret_cast<unsigned long long(*)[GEM_COUNTERS]>(static_cast<gem_counters *>(rows_)),
        source.by_slice != nullptr};
    tiling.strips = strips_.list();
    tiling.is_border = is_border_;
    tiling.per_column = UINT32_MAX / GEM_MAX(source.rule.readout.columns, 1);
    return tiling;
}

gem_status LocalPass::add(const Batch &batch, const gem_batch &source, size_t clear_begin,
                          cudaStream_t stream) {
    if (batches_ == REPORTS || pooled_at_[batches_] + batch.events > pool_events())
        GEM_TRY(finish_batches(stream));
    if (const size_t rows = source.by_slice ? job_.window_slices : 1; rows > row_count_) {
        CUDA_TRY(cudaMalloc(rows_.out(), rows * sizeof(gem_counters)));
        CUDA_TRY(cudaMallocHost(rows_read_.out(), rows * sizeof(gem_counters)));
        CUDA_TRY(cudaMemsetAsync(rows_, 0, rows * sizeof(gem_counters), stream));
        row_count_ = rows;
    }
    Tiling tiling = tiling_for(source);
    if (tiling.earliest > tiling.latest)
        return gem_fail_disorder();
    const auto length = [&](uint32_t s) { return batch.end[s] - batch.begin[s]; };
    for (uint32_t s = 0; s < batch.streams; s++)
        tiling.guide = length(s) > length(tiling.guide) ? s : tiling.guide;
    const bool skims = skimming_suits(batch, tiling);
    tiling.tiles = tiles_for(batch.events, skims);
    // Between times that are a few thousand of its events apart, chance has little say.
    tiling.smoothing = uint32_t(4096 * uint64_t(tiling.tiles) / length(tiling.guide) + 1);

    leftovers_ = source.leftovers;
    matcher_ = source.matcher;
    by_slice_ = source.by_slice;
    if (!batches_)
        first_row_ = by_slice_ ? gem_axes_nearest_slice(&batch.rule.axes, tiling.earliest) : 0;
    last_row_ = by_slice_
                    ? GEM_MAX(gem_axes_nearest_slice(&batch.rule.axes, tiling.latest), first_row_)
                    : 0;

    launch_search(batch, tiling, clear_begin, source.clear_end, stream);
    launch_sifting(batch, tiling, skims, reports_ + batches_, stream);
    pooled_at_[batches_ + 1] = pooled_at_[batches_] + batch.events;
    batches_++;
    CUDA_TRY(cudaGetLastError());
    return GEM_OK;
}

gem_status LocalPass::finish_batches(cudaStream_t stream) {
    const size_t batches = batches_, counts = (last_row_ - first_row_ + 1) * GEM_COUNTERS;
    batches_ = 0;
    if (!batches)
        return GEM_OK;
    constexpr uint32_t THREADS = 128;
    take_counts<<<uint32_t(counts / THREADS + 1), THREADS, 0, stream>>>(rows_[first_row_], counts,
                                                                        rows_read_[0]);
    CUDA_TRY(cudaGetLastError());
    CUDA_TRY(cudaStreamSynchronize(stream));
    for (size_t b = 0; b < batches; b++)
        if (reports_[b].disorder) { // any row may have been counted in
            CUDA_TRY(cudaMemsetAsync(rows_, 0, row_count_ * sizeof(gem_counters), stream));
            memset(totals_, 0, sizeof totals_);
            return gem_fail_disorder();
        }
    for (size_t b = 0; b < batches; b++)
        if (const size_t count = reports_[b].left_over) {
            gem_event *room = gem_events_extend(leftovers_, count);
            if (!room)
                return gem_fail_memory();
            if (count <= Report::ROOM)
                memcpy(room, reports_[b].leftovers, count * sizeof *room);
            else
                CUDA_TRY(cudaMemcpy(room, pool_ + pooled_at_[b], count * sizeof *room,
                                    cudaMemcpyDeviceToHost));
            gem_events_sort(leftovers_, leftovers_->count - count);
        }
    for (uint64_t row = first_row_; row <= last_row_; row++) {
        gem_counters_add(totals_, rows_read_[row - first_row_]);
        if (by_slice_)
            gem_counters_add(by_slice_[row], rows_read_[row - first_row_]);
    }
    return GEM_OK;
}

gem_status LocalPass::collect(uint64_t *counters, cudaStream_t stream) {
    const bool has_strips = matcher_ && batches_;
    const gem_status finished = finish_batches(stream);
    if (has_strips)
        GEM_TRY(strips_.hand_over(finished == GEM_OK ? matcher_ : nullptr, stream));
    GEM_TRY(finished);
    gem_counters_add(counters, totals_);
    memset(totals_, 0, sizeof totals_);
    return GEM_OK;
}

} // namespace gem

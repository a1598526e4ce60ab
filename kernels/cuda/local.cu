/* The local rule on the GPU. A batch is divided into tiles by time, and a block sifts each
 * (sieve.cuh). What a tile leaves over lies near its ends. So the leftovers of several tiles are
 * sifted together, as a wider tile, then those of several of these, and so on. The little that the
 * widest leaves goes to the driver. On a row with few events at a time, the tiles are only skimmed
 * (skim.cuh), which leaves more over and is much cheaper.
 *
 * Leftovers stay in a pool with a place for every event. A tile's are at the rank of its first. */
#include "kernels/cuda/local.cuh"

#include "kernels/cuda/cleaner.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sieve.cuh"
#include "kernels/cuda/skim.cuh"

namespace gem {
namespace {

constexpr uint32_t FEW_PARTS = 8, MOST_PARTS = WARP; // that a wider tile is made of
constexpr uint32_t BLOCKS_EACH = 4;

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

/* A sieve's events lie in several runs: one in each stream, or one for each part's leftovers. */
template <uint32_t MOST> struct Runs {
    uint32_t from[MOST], until[MOST]; // indices of records, or into the pool
    uint32_t before[MOST + 1];        // the events of the runs before each

    /* By one warp. The sums end early if a run goes backwards, with more than a sieve holds. */
    __device__ void add_up(uint32_t count) {
        if (lane() == 0)
            before[0] = 0;
        uint32_t total = 0;
        bool backwards = false;
        for (uint32_t r = lane(); r - lane() < count; r += WARP) {
            const uint32_t sum = total + warp_prefix_sum(r < count ? until[r] - from[r] : 0);
            backwards = __any_sync(ALL_LANES, backwards || (r < count && until[r] < from[r]));
            if (r < count)
                before[r + 1] = backwards ? UINT32_MAX : sum;
            total = __shfl_sync(ALL_LANES, sum, WARP - 1);
        }
    }

    /* The run that holds event i. A whole warp calls this, with its lanes' events in order. The
     * lanes first probe for the lowest of those together. */
    __device__ uint32_t find(uint32_t count, uint32_t i) const {
        const uint32_t stride = (count - 1) / WARP + 1, lowest = __shfl_sync(ALL_LANES, i, 0);
        const bool is_passed = before[min((lane() + 1) * stride, count)] <= lowest;
        uint32_t run = stride * __popc(__ballot_sync(ALL_LANES, is_passed));
        while (before[run + 1] <= i)
            run++;
        return run;
    }
};

/* The records of a tile, or of a part of one that is too full. */
struct Ranges : Runs<GEM_MAX_STREAMS> {
    uint32_t rank; // in the batch, of the first event
    unsigned long long earliest;

    /* By the whole block. Returns the number of events. */
    __device__ uint32_t count(const Batch &batch) {
        __syncthreads();
        if (threadIdx.x < WARP) {
            add_up(batch.streams);
            uint32_t passed = 0;
            for (uint32_t s = lane(); s < batch.streams; s += WARP)
                passed += from[s] - batch.begin[s];
            passed = warp_sum(passed);
            if (lane() == 0)
                rank = passed;
        }
        __syncthreads();
        return before[batch.streams];
    }

    /* Event i of the ranges, which must lie from tick `first` to `span` ticks later. */
    template <gem_record RECORD>
    __device__ TileEvent load(const Batch &batch, const Tiling &tiling, uint32_t i, uint64_t first,
                              uint32_t span) const {
        const uint32_t stream = find(batch.streams, i), step = i - before[stream];
        const uint32_t index = from[stream] + step;
        const gem_event event =
            read_record<RECORD>(batch.records, index, batch.first_channel[stream]);
        const uint32_t tick = uint32_t(event.time - first);
        const uint32_t previous =
            step ? read_low_time_before<RECORD>(batch.records, index) - uint32_t(first) : 0;
        if ((event.time - first > span) | (tick < previous))
            *tiling.disorder = true;
        return {tick, event.channel, event.charge};
    }
};

/* A sieve needs its nodes only after loading. Sharing them fits a second block on some GPUs. */
__device__ Ranges &shared_ranges() {
    static_assert(sizeof(Ranges) <= sizeof(SieveMemory::nodes));
    static_assert(offsetof(SieveMemory, nodes) % alignof(Ranges) == 0);
    return *shared_at<Ranges>(offsetof(SieveMemory, nodes));
}

/* Halves the ticks from the earliest event to `last` until they fit a sieve, or are one. Returns
 * their events, or 0 on disorder. */
__device__ uint32_t narrow(const Batch &batch, Ranges &ranges, uint32_t events, uint64_t &first,
                           uint64_t &last) {
    const uint32_t s = threadIdx.x;
    if (s == 0)
        ranges.earliest = UINT64_MAX;
    __syncthreads();
    if (s < batch.streams && ranges.from[s] < ranges.until[s])
        atomicMin(&ranges.earliest, read_event(batch, s, ranges.from[s]).time);
    __syncthreads();
    if (ranges.earliest < first || ranges.earliest > last)
        return 0;
    first = ranges.earliest;
    while ((events > SIEVE_EVENTS || last - first > SIEVE_TICKS) && last > first) {
        last = first + min((last - first) / 2, SIEVE_TICKS);
        if (s < batch.streams)
            ranges.until[s] = search(batch, s, ranges.from[s], ranges.until[s], last, false);
        events = ranges.count(batch);
    }
    return events;
}

/* Sifts a tile in parts that fit. The events of a single tick that do not are all left over.
 * This is not inlined, because the registers that it needs would slow the usual tiles too. */
template <gem_readout_layout LAYOUT>
__device__ __noinline__ void sift_in_parts(const Batch &batch, const Tiling &tiling,
                                           uint32_t tile) {
    Ranges &ranges = shared_ranges();
    const uint32_t s = threadIdx.x, streams = batch.streams;
    const uint32_t *starts = tiling.starts + tile * streams, *ends = starts + streams;
    const uint64_t tile_last = tiling.ticks[tile + 1];
    uint64_t first = tiling.ticks[tile];
    if (__syncthreads_or(first > tile_last || (s < streams && starts[s] > ends[s]))) {
        *tiling.disorder = true;
        return;
    }
    uint32_t reached = s < streams ? starts[s] : 0;
    const gem_surroundings whole = tiling.surroundings(tile, tile + 1);
    gem_surroundings around = whole;
    uint32_t offset = UINT32_MAX, left_over = 0;
    for (bool is_rest = false; !is_rest;) {
        if (s < streams) {
            ranges.from[s] = reached;
            ranges.until[s] = ends[s];
        }
        const uint32_t remaining = ranges.count(batch);
        offset = min(offset, ranges.rank);
        uint64_t last = tile_last;
        const uint32_t events = remaining ? narrow(batch, ranges, remaining, first, last) : 0;
        if (!events) {
            if (remaining)
                *tiling.disorder = true;
            break;
        }
        is_rest = events == remaining;
        reached = s < streams ? ranges.until[s] : 0;
        around.has_after = whole.has_after || !is_rest;
        around.after = is_rest ? whole.after : last;

        const auto load = [&](uint32_t i) {
            const uint32_t span = uint32_t(last - first);
            return batch.record == GEM_WIDE
                       ? ranges.load<GEM_WIDE>(batch, tiling, i, first, span)
                       : ranges.load<GEM_NARROW>(batch, tiling, i, first, span);
        };
        gem_event *leftovers = tiling.pool + offset + left_over;
        if (events <= SIEVE_EVENTS) {
            left_over +=
                Sieve<LAYOUT>(batch, tiling).sift(events, first, last, around, load, leftovers);
        } else {
            for (uint32_t i = s; i - lane() < events; i += SIEVE_THREADS)
                if (const TileEvent event = load(min(i, events - 1)); i < events)
                    leftovers[i] = {first, event.channel, event.charge};
            left_over += events;
            __syncthreads();
        }
        around.has_before = true;
        around.before = first = last;
    }
    if (s == 0) {
        tiling.offsets[tile] = offset;
        tiling.counts[tile] = left_over;
    }
}

template <gem_readout_layout LAYOUT, gem_record RECORD>
__global__ void __launch_bounds__(SIEVE_THREADS, BLOCKS_EACH)
    sift_tiles(const __grid_constant__ Batch batch, const __grid_constant__ Tiling tiling) {
    Ranges &ranges = shared_ranges();
    const uint32_t tile = blockIdx.x;
    if (const uint32_t s = threadIdx.x; s < batch.streams) {
        ranges.from[s] = tiling.starts[tile * batch.streams + s];
        ranges.until[s] = tiling.starts[(tile + 1) * batch.streams + s];
    }
    const uint64_t first = tiling.ticks[tile], last = tiling.ticks[tile + 1];
    const uint32_t events = ranges.count(batch), offset = ranges.rank;
    if (!tiling.fits_sieve(tile, events))
        return sift_in_parts<LAYOUT>(batch, tiling, tile);
    const uint32_t left_over =
        Sieve<LAYOUT>(batch, tiling)
            .sift(
                events, first, last, tiling.surroundings(tile, tile + 1),
                [&](uint32_t i) {
                    return ranges.load<RECORD>(batch, tiling, i, first, uint32_t(last - first));
                },
                tiling.pool + offset);
    if (threadIdx.x == 0) {
        tiling.offsets[tile] = offset;
        tiling.counts[tile] = left_over;
    }
}

__global__ void __launch_bounds__(SIEVE_THREADS, BLOCKS_EACH)
    sift_put_off(const __grid_constant__ Batch batch, const __grid_constant__ Tiling tiling) {
    for (uint32_t n = blockIdx.x; n < *tiling.put_off; n += gridDim.x)
        sift_in_parts<GEM_ROW>(batch, tiling, tiling.put_off[1 + n]);
}

/* Moves events to an earlier place, which they may overlap. */
__device__ void move_down(gem_event *to, const gem_event *from, uint32_t count) {
    for (uint32_t done = 0; to != from && done < count; done += SIEVE_THREADS) {
        const uint32_t i = done + threadIdx.x;
        const gem_event event = from[min(i, count - 1)];
        __syncthreads();
        if (i < count)
            to[i] = event;
    }
}

/* A block takes the leftovers of `parts` parts, each of `step` tiles, as many together as fit. */
template <gem_readout_layout LAYOUT>
__global__ void __launch_bounds__(SIEVE_THREADS, BLOCKS_EACH)
    sift_leftovers(const __grid_constant__ Batch batch, const __grid_constant__ Tiling tiling,
                   uint32_t step, uint32_t parts) {
    __shared__ Runs<MOST_PARTS> runs;
    __shared__ uint64_t ticks[MOST_PARTS + 1];
    const uint32_t first_tile = blockIdx.x * parts * step;
    const auto tile_of = [&](uint32_t part) { return min(first_tile + part * step, tiling.tiles); };
    if (threadIdx.x <= parts)
        ticks[threadIdx.x] = tiling.ticks[tile_of(threadIdx.x)];
    if (threadIdx.x < WARP) {
        const uint32_t tile = tile_of(lane());
        const bool exists = lane() < parts && tile < tiling.tiles;
        runs.from[lane()] = exists ? tiling.offsets[tile] : 0;
        runs.until[lane()] = runs.from[lane()] + (exists ? tiling.counts[tile] : 0);
        runs.add_up(parts);
    }
    if (__syncthreads_or(*tiling.disorder))
        return;
    uint32_t left_over = 0;
    for (uint32_t from = 0, end; from < parts; from = end) {
        const uint32_t passed = runs.before[from], until = min(lane() + 1, parts);
        const uint64_t first = ticks[from];
        const bool fits = lane() - from < parts - from &&
                          runs.before[until] - passed <= SIEVE_EVENTS &&
                          ticks[until] - first <= SIEVE_TICKS;
        const uint32_t fitting = __popc(__ballot_sync(ALL_LANES, fits));
        end = from + max(fitting, 1);
        const uint32_t events = runs.before[end] - passed;
        const auto load = [&](uint32_t i) {
            const uint32_t part = runs.find(parts, passed + i);
            const uint4 event = reinterpret_cast<const uint4 *>(
                tiling.pool)[runs.from[part] + (passed + i - runs.before[part])];
            return TileEvent{event.x - uint32_t(first), event.z, event.w};
        };
        gem_event *leftovers = tiling.pool + runs.from[0] + left_over;
        if (!fitting)
            move_down(leftovers, tiling.pool + runs.from[from], events);
        left_over +=
            !fitting || !events
                ? events
                : Sieve<LAYOUT>(batch, tiling)
                      .sift(events, first, ticks[end],
                            tiling.surroundings(tile_of(from), tile_of(end)), load, leftovers);
        __syncthreads();
    }
    if (threadIdx.x == 0)
        tiling.counts[first_tile] = left_over;
}

__global__ void write_report(const __grid_constant__ Tiling tiling, LocalPass::Report *report) {
    *report = {tiling.counts[0], *tiling.disorder != 0};
    *tiling.disorder = false;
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
    return readout.layout == GEM_ROW      ? sieves_on<GEM_ROW>
           : readout.layout == GEM_SQUARE ? sieves_on<GEM_SQUARE>
                                          : sieves_on<GEM_HEXAGONAL>;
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

void launch_kernels(const Batch &batch, const Tiling &tiling, bool skims, LocalPass::Report *report,
                    cudaStream_t stream) {
    constexpr uint32_t PUT_OFF_BLOCKS = 384;
    constexpr size_t bytes = sizeof(SieveMemory);
    const Sieves &own = sieves_for(batch.rule.readout);
    const uint32_t tiles = tiling.tiles;
    if (skims) {
        SliceAxes axes;
        axes.set(batch.rule);
        skim_tiles<<<(tiles - 1) / SKIMMERS + 1, SKIMMERS * WARP, 0, stream>>>(batch, tiling, axes);
        sift_put_off<<<min(tiles, PUT_OFF_BLOCKS), SIEVE_THREADS, bytes, stream>>>(batch, tiling);
    } else {
        own.of_tiles[batch.record]<<<tiles, SIEVE_THREADS, bytes, stream>>>(batch, tiling);
    }
    const uint32_t parts = parts_for(batch, tiling);
    for (uint32_t step = 1; step < tiles; step *= parts) {
        own.of_leftovers<<<(tiles - 1) / (parts * step) + 1, SIEVE_THREADS, bytes, stream>>>(
            batch, tiling, step, parts);
    }
    write_report<<<1, 1, 0, stream>>>(tiling, report);
}

} // namespace

/* Room for a few batches, so that the host seldom has to wait for one. */
size_t LocalPass::pool_events() const {
    return GEM_MIN(gem_job_most_events(&job_), GEM_MIN(8 * batch_capacity(job_), MOST_EVENTS)) + 1;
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
    return GEM_OK;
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
    return GEM_OK;
}

void LocalPass::release() {
    for (DeviceArray<uint32_t> *array : {&starts_, &offsets_, &counts_, &put_off_, &disorder_})
        array->reset();
    pool_.reset();
    ticks_.reset();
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
    Tiling tiling = {
        0,
        0,
        0,
        gem_streams_earliest(&source.streams),
        gem_streams_latest(&source.streams),
        source.around,
        ticks_,
        starts_,
        offsets_,
        counts_,
        pool_ + pooled_at_[batches_],
        disorder_,
        put_off_,
        {reinterpret_cast<unsigned long long(*)[GEM_COUNTERS]>(static_cast<gem_counters *>(rows_)),
         source.by_slice != nullptr},
        is_border_,
        UINT32_MAX / GEM_MAX(batch.rule.readout.columns, 1)};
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
    by_slice_ = source.by_slice;
    if (!batches_)
        first_row_ = by_slice_ ? gem_axes_nearest_slice(&batch.rule.axes, tiling.earliest) : 0;
    last_row_ = by_slice_
                    ? GEM_MAX(gem_axes_nearest_slice(&batch.rule.axes, tiling.latest), first_row_)
                    : 0;

    const uint32_t blocks = tiling.tiles / SEARCHERS + 1;
    const size_t bins_a_row = size_t(blocks) * SEARCHERS / WARP * BINS_A_WARP;
    const size_t rows =
        batch.streams + (source.clear_end - clear_begin + bins_a_row - 1) / bins_a_row;
    find_edges<<<dim3(blocks, uint32_t(rows)), SEARCHERS, 0, stream>>>(batch, tiling, clear_begin,
                                                                       source.clear_end);
    launch_kernels(batch, tiling, skims, reports_ + batches_, stream);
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
    GEM_TRY(finish_batches(stream));
    gem_counters_add(counters, totals_);
    memset(totals_, 0, sizeof totals_);
    return GEM_OK;
}

} // namespace gem

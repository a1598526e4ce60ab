/* The local rule on the GPU. A batch is divided into tiles by time, and a block sifts each
 * (sieve.cuh). What a tile leaves over lies near its ends. So the leftovers of eight tiles are
 * sifted together, as a wider tile, then those of eight of these, and so on. The little that the
 * widest leaves goes to the driver.
 *
 * Leftovers stay in a pool with a place for every event. A tile's are at the rank of its first. */
#include "kernels/cuda/local.cuh"

#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sieve.cuh"

namespace gem {
namespace {

constexpr uint32_t TILE_EVENTS = SIEVE_EVENTS * 13 / 16; // leaves room for the rate to fluctuate
constexpr uint32_t FAN_IN = 8, BLOCKS_EACH = 4;

struct Tiling {
    uint32_t tiles;
    uint32_t guide, smoothing; // the longest stream, and how many tiles share two of its times
    uint64_t earliest, latest;
    gem_surroundings around;
    uint64_t *ticks;            // where each tile begins, and then `latest`
    uint32_t *starts;           // the same as records, by tile and stream
    uint32_t *offsets, *counts; // of each tile's leftovers in the pool
    gem_event *pool;
    uint32_t *disorder;
    Outcomes outcomes;

    /* What surrounds the tiles from `first` to before `end`. An inner edge stands for the events on
     * its other side, since none of them is nearer. */
    __device__ gem_surroundings surroundings(uint32_t first, uint32_t end) const {
        return {first ? ticks[first] : around.before, end < tiles ? ticks[end] : around.after,
                first || around.has_before, end < tiles || around.has_after};
    }
};

/* The first record in [low, high] that is later than `tick`, or with `or_equal`, not earlier. */
__device__ uint32_t search(const Batch &batch, uint32_t stream, uint32_t low, uint32_t high,
                           uint64_t tick, bool or_equal) {
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        const uint64_t time = read_event(batch, stream, middle).time;
        if (time > tick || (or_equal && time == tick))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Tiles get equal shares of the longest stream, which mostly gives them equal shares of all. */
__device__ uint64_t edge_tick(const Batch &batch, const Tiling &tiling, uint32_t edge) {
    const uint32_t begin = batch.begin[tiling.guide], events = batch.end[tiling.guide] - begin;
    const auto time_at = [&](uint32_t at) {
        return at == 0 ? tiling.earliest
               : at == tiling.tiles
                   ? tiling.latest
                   : read_event(batch, tiling.guide,
                                begin + uint32_t(uint64_t(events) * at / tiling.tiles))
                         .time;
    };
    const uint32_t past = edge % tiling.smoothing, from = edge - past;
    const uint32_t steps = max(min(tiling.smoothing, tiling.tiles - from), 1);
    const uint64_t start = time_at(from), length = time_at(min(from + steps, tiling.tiles)) - start;
    return start + length / steps * past + length % steps * past / steps;
}

__global__ void find_edges(const __grid_constant__ Batch batch,
                           const __grid_constant__ Tiling tiling) {
    const uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
    const uint32_t edge = index / batch.streams, s = index % batch.streams;
    if (edge > tiling.tiles)
        return;
    const uint64_t tick = edge_tick(batch, tiling, edge);
    tiling.starts[index] = edge == 0 ? batch.begin[s]
                           : edge == tiling.tiles
                               ? batch.end[s]
                               : search(batch, s, batch.begin[s], batch.end[s], tick, true);
    if (s == 0)
        tiling.ticks[edge] = tick;
}

/* The records of a tile, or of a part of one that is too full: [from, until) of each stream. */
struct Ranges {
    uint32_t from[GEM_MAX_STREAMS], until[GEM_MAX_STREAMS];
    uint32_t before[GEM_MAX_STREAMS + 1]; // the events of the streams before each
    uint32_t rank;
    unsigned long long earliest;

    /* By the whole block. Returns the number of events. */
    __device__ uint32_t add_up(uint32_t streams) {
        __syncthreads();
        if (threadIdx.x < 32)
            for (uint32_t first = 0, total = 0; first < streams; first += 32) {
                const uint32_t s = first + threadIdx.x, own = s < streams ? until[s] - from[s] : 0;
                uint32_t sum = own;
                for (uint32_t step = 1; step < 32; step *= 2) {
                    const uint32_t lower = __shfl_up_sync(~0u, sum, step);
                    sum += threadIdx.x >= step ? lower : 0;
                }
                if (s < streams)
                    before[s + 1] = total + sum;
                total += __shfl_sync(~0u, sum, 31);
                before[0] = 0;
            }
        __syncthreads();
        return before[streams];
    }

    __device__ uint32_t stream_of(uint32_t streams, uint32_t event) const {
        uint32_t low = 0;
        for (uint32_t count = streams; count > 1; count -= count / 2)
            low += before[low + count / 2] <= event ? count / 2 : 0;
        return low;
    }
};

/* Halves the ticks from the earliest event to `last` until they fit a sieve, or are one. Returns
 * their events, or 0 on disorder. */
__device__ __noinline__ uint32_t narrow(const Batch &batch, Ranges &ranges, uint32_t events,
                                        uint64_t &first, uint64_t &last) {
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
        events = ranges.add_up(batch.streams);
    }
    return events;
}

template <gem_readout_layout LAYOUT>
__global__ void __launch_bounds__(SIEVE_THREADS, BLOCKS_EACH)
    sift_tiles(const __grid_constant__ Batch batch, const __grid_constant__ Tiling tiling) {
    SieveMemory &memory = sieve_memory();
    __shared__ Ranges ranges;
    const uint32_t tile = blockIdx.x, s = threadIdx.x, streams = batch.streams;
    const uint32_t *starts = tiling.starts + tile * streams, *ends = starts + streams;
    const uint64_t tile_last = tiling.ticks[tile + 1];
    uint64_t first = tiling.ticks[tile];
    if (s == 0)
        ranges.rank = 0;
    if (__syncthreads_or(first > tile_last || (s < streams && starts[s] > ends[s]))) {
        *tiling.disorder = true;
        return;
    }
    if (s < streams) {
        ranges.until[s] = starts[s];
        atomicAdd(&ranges.rank, starts[s] - batch.begin[s]);
    }
    const gem_surroundings whole = tiling.surroundings(tile, tile + 1);
    gem_surroundings around = whole;
    uint32_t left_over = 0;
    for (bool is_rest = false; !is_rest;) {
        if (s < streams) {
            ranges.from[s] = ranges.until[s];
            ranges.until[s] = ends[s];
        }
        const uint32_t remaining = ranges.add_up(streams);
        uint32_t events = remaining;
        uint64_t last = tile_last;
        if (events && (events > SIEVE_EVENTS || last - first > SIEVE_TICKS))
            events = narrow(batch, ranges, events, first, last);
        if (!events) {
            if (remaining)
                *tiling.disorder = true;
            break;
        }
        is_rest = events == remaining;
        around.has_after = whole.has_after || !is_rest;
        around.after = is_rest ? whole.after : last;

        const auto load = [&](uint32_t i) {
            const uint32_t stream = ranges.stream_of(streams, i), step = i - ranges.before[stream];
            const uint32_t index = ranges.from[stream] + step;
            const gem_event event = read_event(batch, stream, index);
            if (event.time > last ||
                event.time < (step ? read_event(batch, stream, index - 1).time : first))
                *tiling.disorder = true;
            return event;
        };
        gem_event *leftovers = tiling.pool + ranges.rank + left_over;
        if (events <= SIEVE_EVENTS) {
            left_over += Sieve<LAYOUT>(batch, tiling.outcomes, memory)
                             .sift(events, first, last, around, load, leftovers);
        } else {
            for (uint32_t i = s; i < events; i += SIEVE_THREADS)
                leftovers[i] = load(i);
            left_over += events;
            __syncthreads();
        }
        around.has_before = true;
        around.before = first = last;
    }
    if (s == 0) {
        tiling.offsets[tile] = ranges.rank;
        tiling.counts[tile] = left_over;
    }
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

/* A block takes the leftovers of FAN_IN parts, each of `step` tiles, as many together as fit. */
template <gem_readout_layout LAYOUT>
__global__ void __launch_bounds__(SIEVE_THREADS, BLOCKS_EACH)
    sift_leftovers(const __grid_constant__ Batch batch, const __grid_constant__ Tiling tiling,
                   uint32_t step) {
    SieveMemory &memory = sieve_memory();
    __shared__ uint32_t offsets[FAN_IN], counts[FAN_IN];
    __shared__ uint64_t ticks[FAN_IN + 1];
    if (*tiling.disorder)
        return;
    const uint32_t first_tile = blockIdx.x * FAN_IN * step;
    const auto tile_of = [&](uint32_t part) { return min(first_tile + part * step, tiling.tiles); };
    if (const uint32_t part = threadIdx.x; part <= FAN_IN) {
        ticks[part] = tiling.ticks[tile_of(part)];
        if (part < FAN_IN) {
            const bool exists = tile_of(part) < tiling.tiles;
            offsets[part] = exists ? tiling.offsets[tile_of(part)] : 0;
            counts[part] = exists ? tiling.counts[tile_of(part)] : 0;
        }
    }
    __syncthreads();
    uint32_t left_over = 0;
    for (uint32_t from = 0, end; from < FAN_IN; from = end) {
        const auto fits = [&](uint32_t events, uint32_t until) {
            return events <= SIEVE_EVENTS && ticks[until] - ticks[from] <= SIEVE_TICKS;
        };
        uint32_t events = counts[from];
        for (end = from + 1; end < FAN_IN && fits(events + counts[end], end + 1); end++)
            events += counts[end];
        const auto load = [&](uint32_t i) {
            uint32_t part = from;
            for (; i >= counts[part]; part++)
                i -= counts[part];
            return tiling.pool[offsets[part] + i];
        };
        gem_event *leftovers = tiling.pool + offsets[0] + left_over;
        if (!fits(events, end))
            move_down(leftovers, tiling.pool + offsets[from], events);
        else if (events)
            events = Sieve<LAYOUT>(batch, tiling.outcomes, memory)
                         .sift(events, ticks[from], ticks[end],
                               tiling.surroundings(tile_of(from), tile_of(end)), load, leftovers);
        left_over += events;
    }
    if (threadIdx.x == 0)
        tiling.counts[first_tile] = left_over;
}

__global__ void write_report(const __grid_constant__ Tiling tiling, LocalPass::Report *report) {
    *report = {tiling.counts[0], *tiling.disorder != 0};
    *tiling.disorder = false;
}

struct Sieves {
    void (*of_tiles)(Batch, Tiling);
    void (*of_leftovers)(Batch, Tiling, uint32_t);
};

/* By gem_readout_layout. */
const Sieves sieves[] = {{sift_tiles<GEM_ROW>, sift_leftovers<GEM_ROW>},
                         {sift_tiles<GEM_SQUARE>, sift_leftovers<GEM_SQUARE>},
                         {sift_tiles<GEM_HEXAGONAL>, sift_leftovers<GEM_HEXAGONAL>}};

uint32_t tiles_for(size_t events) {
    return uint32_t(events / TILE_EVENTS + 1);
}

} // namespace

/* Room for a few batches, so that the host seldom has to wait for one. */
size_t LocalPass::pool_events() const {
    return GEM_MIN(gem_job_most_events(&job_), GEM_MIN(8 * batch_capacity(job_), MOST_EVENTS)) + 1;
}

gem_status LocalPass::open() {
    const Sieves &own = sieves[job_.rule.readout.layout];
    CUDA_TRY(cudaFuncSetAttribute(own.of_tiles, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  sizeof(SieveMemory)));
    CUDA_TRY(cudaFuncSetAttribute(own.of_leftovers, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  sizeof(SieveMemory)));
    CUDA_TRY(cudaMallocHost(reports_.out(), REPORTS * sizeof(Report)));
    return GEM_OK;
}

gem_status LocalPass::acquire(cudaStream_t stream) {
    const size_t edges = tiles_for(batch_capacity(job_)) + 1;
    CUDA_TRY(cudaMalloc(pool_.out(), pool_events() * sizeof(gem_event)));
    CUDA_TRY(cudaMalloc(ticks_.out(), edges * sizeof(uint64_t)));
    CUDA_TRY(cudaMalloc(starts_.out(), edges * GEM_MAX(job_.inflow.streams, 1) * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(offsets_.out(), edges * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(counts_.out(), edges * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(disorder_.out(), sizeof(uint32_t)));
    CUDA_TRY(cudaMemsetAsync(disorder_, 0, sizeof(uint32_t), stream));
    return GEM_OK;
}

void LocalPass::release() {
    for (DeviceArray<uint32_t> *array : {&starts_, &offsets_, &counts_, &disorder_})
        array->reset();
    pool_.reset();
    ticks_.reset();
}

gem_status LocalPass::add(const Batch &batch, const gem_batch &source, cudaStream_t stream) {
    if (batches_ == REPORTS || pooled_at_[batches_] + batch.events > pool_events())
        GEM_TRY(finish_batches(stream));
    if (const size_t rows = source.by_slice ? job_.window_slices : 1; rows > row_count_) {
        CUDA_TRY(cudaMalloc(rows_.out(), rows * sizeof(gem_counters)));
        CUDA_TRY(cudaMallocHost(rows_read_.out(), rows * sizeof(gem_counters)));
        CUDA_TRY(cudaMemsetAsync(rows_, 0, rows * sizeof(gem_counters), stream));
        row_count_ = rows;
    }
    Tiling tiling = {
        tiles_for(batch.events),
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
        {reinterpret_cast<unsigned long long(*)[GEM_COUNTERS]>(static_cast<gem_counters *>(rows_)),
         source.by_slice != nullptr}};
    if (tiling.earliest > tiling.latest)
        return gem_fail_disorder();
    const auto length = [&](uint32_t s) { return batch.end[s] - batch.begin[s]; };
    for (uint32_t s = 0; s < batch.streams; s++)
        tiling.guide = length(s) > length(tiling.guide) ? s : tiling.guide;
    // Between times that are a few thousand of its events apart, chance has little say.
    tiling.smoothing = uint32_t(4096 * uint64_t(tiling.tiles) / length(tiling.guide) + 1);

    leftovers_ = source.leftovers;
    by_slice_ = source.by_slice;
    if (!batches_)
        first_row_ = by_slice_ ? gem_axes_nearest_slice(&batch.rule.axes, tiling.earliest) : 0;
    last_row_ = by_slice_
                    ? GEM_MAX(gem_axes_nearest_slice(&batch.rule.axes, tiling.latest), first_row_)
                    : 0;

    constexpr uint32_t THREADS = 128;
    find_edges<<<(tiling.tiles + 1) * batch.streams / THREADS + 1, THREADS, 0, stream>>>(batch,
                                                                                         tiling);
    const Sieves &own = sieves[batch.rule.readout.layout];
    own.of_tiles<<<tiling.tiles, SIEVE_THREADS, sizeof(SieveMemory), stream>>>(batch, tiling);
    for (uint32_t step = 1; step < tiling.tiles; step *= FAN_IN)
        own.of_leftovers<<<(tiling.tiles - 1) / (FAN_IN * step) + 1, SIEVE_THREADS,
                           sizeof(SieveMemory), stream>>>(batch, tiling, step);
    write_report<<<1, 1, 0, stream>>>(tiling, reports_ + batches_);
    pooled_at_[batches_ + 1] = pooled_at_[batches_] + batch.events;
    batches_++;
    CUDA_TRY(cudaGetLastError());
    return GEM_OK;
}

gem_status LocalPass::finish_batches(cudaStream_t stream) {
    const size_t batches = batches_, bytes = (last_row_ - first_row_ + 1) * sizeof(gem_counters);
    batches_ = 0;
    if (!batches)
        return GEM_OK;
    CUDA_TRY(
        cudaMemcpyAsync(rows_read_, rows_ + first_row_, bytes, cudaMemcpyDeviceToHost, stream));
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
    CUDA_TRY(cudaMemsetAsync(rows_ + first_row_, 0, bytes, stream));
    return GEM_OK;
}

gem_status LocalPass::collect(uint64_t *counters, cudaStream_t stream) {
    GEM_TRY(finish_batches(stream));
    gem_counters_add(counters, totals_);
    memset(totals_, 0, sizeof totals_);
    return GEM_OK;
}

} // namespace gem

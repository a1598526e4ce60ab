/* A block has a thread for each stream, and walks its segment of the batch tile by tile. The
 * threads find where the tile ends in their streams, and then share its events evenly. Those are
 * counted into buckets by time, and each finds its rank among the few others in its bucket. So the
 * cost does not depend on the number of streams. */
#include "kernels/cuda/merger.cuh"

#include "kernels/cuda/hardware.cuh"
#include "kernels/cuda/memory.cuh"

namespace gem {
namespace {

constexpr uint32_t THREADS = GEM_MAX_STREAMS, WARPS = THREADS / WARP, BLOCKS_AT_ONCE = 3;
constexpr uint32_t EACH = 12, PLACES = THREADS * EACH, BUCKET_BITS = 12, BUCKETS = 1 << BUCKET_BITS;
constexpr uint32_t BUCKETS_A_THREAD = 20; // more than enough, but 16 would fall on a few banks
constexpr uint32_t PROBES = 3, LOADS_AT_ONCE = 6; // which a thread waits for together
constexpr uint32_t RECORD_WORDS = GEM_WIDE_BYTES / sizeof(uint32_t);
static_assert(PLACES <= BUCKETS, "a key has as many bits for an event's turn as for its bucket");

/* Sums and minima over the block. Each ends with a barrier. */
struct BlockSums {
    uint64_t of_warp[WARPS];

    __device__ uint64_t least(uint64_t value) {
        value = warp_min(value);
        if (lane() == 0)
            of_warp[threadIdx.x / WARP] = value;
        __syncthreads();
        value = warp_min(of_warp[lane() % WARPS]);
        __syncthreads();
        return value;
    }

    /* The sum over the threads before this one. */
    __device__ uint32_t sum_before(uint32_t value, uint32_t &total) {
        const uint32_t up_to_own = warp_prefix_sum(value);
        if (lane() == WARP - 1)
            of_warp[threadIdx.x / WARP] = up_to_own;
        __syncthreads();
        const uint32_t theirs = lane() < WARPS ? uint32_t(of_warp[lane()]) : 0;
        total = warp_sum(theirs);
        const uint32_t earlier = warp_sum(lane() < threadIdx.x / WARP ? theirs : 0);
        __syncthreads();
        return earlier + up_to_own - value;
    }

    __device__ uint32_t sum(uint32_t value) {
        sum_before(value, value);
        return value;
    }
};

/* The records from `begin` to before `end` of this thread's stream. */
template <gem_record RECORD> struct Stretch {
    const uint8_t *records;
    uint32_t begin, end;

    __device__ uint64_t earliest() const {
        return begin < end ? read_time<RECORD>(records, begin) : UINT64_MAX;
    }

    __device__ uint64_t latest() const {
        return begin < end ? read_time<RECORD>(records, end - 1) : 0;
    }

    /* The first that is later than `tick`. Each round makes several probes at once, which lie at
     * most `stride` apart at first. */
    __device__ uint32_t after(uint64_t tick, uint32_t stride) const {
        uint32_t low = begin, length = end - begin;
        while (length) {
            const uint32_t step = min(length / (PROBES + 1) + 1, stride);
            uint64_t found[PROBES];
#pragma unroll
            for (uint32_t i = 0; i < PROBES; i++)
                found[i] = read_time<RECORD>(records, low + min(step * (i + 1), length) - 1);
            uint32_t passed = 0;
#pragma unroll
            for (uint32_t i = 0; i < PROBES; i++)
                passed += passed == i && step * (i + 1) <= length && found[i] <= tick;
            low += step * passed;
            length = min(length - step * passed, passed < PROBES ? step - 1 : UINT32_MAX);
            stride = 2 * step;
        }
        return low;
    }
};

template <gem_record RECORD> __device__ Stretch<RECORD> whole_stream(const Batch &batch) {
    const bool exists = threadIdx.x < batch.streams;
    return {batch.records, exists ? batch.begin[threadIdx.x] : 0,
            exists ? batch.end[threadIdx.x] : 0};
}

/* Block b finds where segment b ends. It guesses the tick as if the rate were steady, but takes the
 * middle now and then, so that uneven rates cannot make it slow. */
template <gem_record RECORD>
__global__ void __launch_bounds__(THREADS)
    find_ends(const __grid_constant__ Batch batch, uint32_t *ends) {
    __shared__ BlockSums sums;
    const uint32_t rank = uint32_t(uint64_t(batch.events) * (blockIdx.x + 1) / gridDim.x);
    const uint32_t tolerance = max(batch.events / gridDim.x / 32, PLACES / 8);
    Stretch<RECORD> open = whole_stream<RECORD>(batch);
    uint32_t below = 0, above = batch.events;
    for (uint32_t round = 0; min(rank - below, above - rank) > tolerance; round++) {
        const uint64_t earliest = sums.least(open.earliest());
        const uint64_t latest = ~sums.least(~open.latest());
        if (earliest >= latest)
            break;
        const float share = round % 3 == 2 ? 0.5f : float(rank - below) / float(above - below);
        const uint64_t ticks = latest - earliest - 1;
        const uint32_t edge = open.after(
            earliest + min(uint64_t(float(ticks) * fminf(share, 0.9999f)), ticks), UINT32_MAX);
        const uint32_t reached = below + sums.sum(edge - open.begin);
        if (reached == below || reached == above) // only in unsorted input
            break;
        if (reached < rank) {
            open.begin = edge;
            below = reached;
        } else {
            open.end = edge;
            above = reached;
        }
    }
    ends[blockIdx.x * THREADS + threadIdx.x] = rank - below < above - rank ? open.begin : open.end;
}

/* What a stream gives to the tile is a run. The runs lie end to end in the tile's slots. */
struct MergeTile {
    struct Run {
        uint32_t slot_to_record, first_channel;
    } runs[THREADS];
    uint32_t run_starts[PLACES / WARP]; // a bit for each slot
    union alignas(16) {
        struct {
            uint32_t bucket_starts[THREADS * BUCKETS_A_THREAD], keys[PLACES];
        };
        uint32_t records[PLACES * RECORD_WORDS];
    };
};

/* This thread's events. A warp has consecutive slots, and takes WARP of them at a time. */
struct OwnEvents {
    uint32_t ticks[EACH], heads[EACH]; // a head is the first word of a wide record
    uint32_t count;                    // the others are not events
};

struct Period {
    uint64_t start;
    uint32_t reach; // the last tick, from the start
    uint32_t events;
    bool is_whole; // or some events of its one tick are left
};

/* Shortens the period until its events fit, takes them off the streams, and lists their runs. The
 * events of one tick may be divided anywhere. */
template <gem_record RECORD>
__device__ __forceinline__ void take_runs(const Batch &batch, Stretch<RECORD> &rest, Period &period,
                                          BlockSums &sums, MergeTile &tile) {
    constexpr uint32_t RUN_BITS = 9, RUN_MASK = (1 << RUN_BITS) - 1;
    Stretch<RECORD> run = rest;
    run.end = run.begin + min(run.end - run.begin, PLACES + 1);
    uint32_t before, total; // events << RUN_BITS | runs
    if (threadIdx.x < PLACES / WARP)
        tile.run_starts[threadIdx.x] = 0;
    for (float caution = 0.95f;; caution = 0.5f) {
        run.end = run.after(period.start + min(uint64_t(period.reach), ~period.start),
                            PLACES / batch.streams * 2 / PROBES);
        before = sums.sum_before((run.end - run.begin) << RUN_BITS | (run.end > run.begin), total);
        if (total >> RUN_BITS <= PLACES || !period.reach)
            break;
        period.reach = uint32_t(float(period.reach) * caution * PLACES / float(total >> RUN_BITS));
    }
    const uint32_t slot = min(before >> RUN_BITS, PLACES);
    if (const uint32_t events = min(run.end - run.begin, PLACES - slot)) {
        tile.runs[before & RUN_MASK] = {run.begin - slot, batch.first_channel[threadIdx.x]};
        atomicOr(&tile.run_starts[slot / WARP], 1u << slot % WARP);
        rest.begin += events;
    }
    period.events = min(total >> RUN_BITS, PLACES);
    period.is_whole = total >> RUN_BITS <= PLACES;
    __syncthreads();
}

/* Returns whether time goes backwards. */
template <gem_record RECORD>
__device__ __forceinline__ bool load(const Batch &batch, Period period, const MergeTile &tile,
                                     OwnEvents &held) {
    const uint32_t first_word = threadIdx.x / WARP * EACH, first = first_word * WARP + lane();
    uint32_t runs = 0;
    for (uint32_t word = lane(); word < first_word; word += WARP)
        runs += __popc(tile.run_starts[word]);
    runs = warp_sum(runs);
    held.count = first < period.events ? (period.events - first - 1) / WARP + 1 : 0;
    bool disorder = false;
    uint32_t last = 0; // the ticks of the slot before the warp's next
#pragma unroll
    for (uint32_t group = 0; group < EACH; group += LOADS_AT_ONCE) {
        Loaded<RECORD> loaded[LOADS_AT_ONCE];
        uint32_t first_channels[LOADS_AT_ONCE], run_starts = 0;
#pragma unroll
        for (uint32_t i = 0; i < LOADS_AT_ONCE; i++) {
            const uint32_t starts = tile.run_starts[first_word + group + i],
                           slot = first + (group + i) * WARP;
            const MergeTile::Run run = tile.runs[runs + __popc(starts << (WARP - 1 - lane())) - 1];
            runs += __popc(starts);
            run_starts |= (starts >> lane() & 1) << i;
            // Slots past the end repeat the last event, so that no load has to wait for a branch.
            const uint32_t index = run.slot_to_record + min(slot, period.events - 1);
            loaded[i] = {batch.records, index};
            first_channels[i] = run.first_channel;
            if (group + i == 0 && lane() == 0 && held.count && !run_starts)
                last = read_low_time_before<RECORD>(batch.records, index) - uint32_t(period.start);
        }
#pragma unroll
        for (uint32_t i = 0; i < LOADS_AT_ONCE; i++) {
            const gem_event event = loaded[i].decode(first_channels[i]);
            const uint32_t ticks = held.ticks[group + i] = uint32_t(event.time - period.start);
            const uint32_t before = __shfl_sync(ALL_LANES, ticks, (lane() - 1) % WARP);
            held.heads[group + i] = event.charge << 16 | event.channel;
            disorder |= (event.time < period.start) | (event.time - period.start > period.reach) |
                        (!(run_starts >> i & 1) & ((lane() ? before : last) > ticks));
            last = before;
        }
    }
    return disorder;
}

/* Turns the buckets' counts into their starts. */
__device__ __forceinline__ void sum_buckets(BlockSums &sums, MergeTile &tile) {
    constexpr uint32_t QUADS = BUCKETS_A_THREAD / 4;
    uint4 *own = reinterpret_cast<uint4 *>(tile.bucket_starts) + threadIdx.x * QUADS;
    uint32_t sum = 0, total;
#pragma unroll
    for (uint32_t i = 0; i < QUADS; i++)
        sum += own[i].x + own[i].y + own[i].z + own[i].w;
    sum = sums.sum_before(sum, total);
#pragma unroll
    for (uint32_t i = 0; i < QUADS; i++) {
        const uint4 n = own[i];
        own[i] = {sum, sum + n.x, sum + n.x + n.y, sum + n.x + n.y + n.z};
        sum += n.x + n.y + n.z + n.w;
    }
}

/* Finds each event's rank in the tile. Its key tells it apart from the others in its bucket: that
 * is its ticks within the bucket, and then its turn in being counted there. */
__device__ __forceinline__ void rank(Period period, const OwnEvents &held, BlockSums &sums,
                                     MergeTile &tile, uint32_t (&ranks)[EACH]) {
    const uint32_t shift = 32 - __clz(period.reach >> BUCKET_BITS);
#pragma unroll
    for (uint32_t i = 0; i < EACH; i++)
        if (i < held.count)
            ranks[i] = atomicAdd(&tile.bucket_starts[held.ticks[i] >> shift], 1);
    __syncthreads();
    sum_buckets(sums, tile);
    __syncthreads();
#pragma unroll
    for (uint32_t i = 0; i < EACH; i++)
        if (i < held.count)
            tile.keys[tile.bucket_starts[held.ticks[i] >> shift] + ranks[i]] =
                held.ticks[i] << BUCKET_BITS | ranks[i];
    __syncthreads();
#pragma unroll
    for (uint32_t i = 0; i < EACH; i++)
        if (i < held.count) {
            const uint32_t *starts = tile.bucket_starts + (held.ticks[i] >> shift);
            const uint32_t key = held.ticks[i] << BUCKET_BITS | ranks[i], begin = starts[0];
            int32_t left = shift ? starts[1] - begin : 0;
            ranks[i] = begin + (shift ? 0 : ranks[i]);
#pragma unroll 1
            for (const uint32_t *others = tile.keys + begin; left > 0; others += 4, left -= 4)
#pragma unroll
                for (int32_t other = 0; other < 4; other++)
                    ranks[i] += (others[other] < key) & (other < left);
        }
    __syncthreads();
}

__device__ __forceinline__ void store(Period period, const OwnEvents &held,
                                      const uint32_t (&ranks)[EACH], MergeTile &tile,
                                      uint32_t *merged) {
#pragma unroll
    for (uint32_t i = 0; i < EACH; i++)
        if (i < held.count) {
            uint32_t *record = tile.records + ranks[i] * RECORD_WORDS;
            const uint64_t time = period.start + held.ticks[i];
            record[0] = held.heads[i];
            record[1] = uint32_t(time);
            record[2] = uint32_t(time >> 32);
        }
    __syncthreads();
#pragma unroll 6
    for (uint32_t word = threadIdx.x; word < period.events * RECORD_WORDS; word += THREADS)
        merged[word] = tile.records[word];
}

/* The reach for a tile that is nearly full, if these ticks hold these events. */
__device__ __forceinline__ uint32_t reach_for(float ticks, float events) {
    return uint32_t(fminf(ticks * (PLACES * 31 / 32) / events, float(INT32_MAX)));
}

template <gem_record RECORD>
__global__ void __launch_bounds__(THREADS, BLOCKS_AT_ONCE)
    merge_segments(const __grid_constant__ Batch batch, const uint32_t *ends, uint32_t *merged,
                   uint32_t *disorder) {
    __shared__ BlockSums sums;
    __shared__ MergeTile tile;
    const uint32_t origin = whole_stream<RECORD>(batch).begin;
    ends += blockIdx.x * THREADS + threadIdx.x;
    Stretch<RECORD> rest = {batch.records, blockIdx.x ? *(ends - THREADS) : origin, *ends};
    bool has_disorder = __syncthreads_or(rest.end < rest.begin);
    merged += size_t(sums.sum(rest.begin - origin)) * RECORD_WORDS;
    uint32_t left = sums.sum(rest.end - rest.begin);
    Period period = {sums.least(rest.earliest())};
    period.reach =
        reach_for(float(~sums.least(~rest.latest()) - period.start) + 1, float(left) + 1);
    while (left && !has_disorder) {
        for (uint32_t quad = threadIdx.x; quad <= BUCKETS / 4; quad += THREADS)
            reinterpret_cast<uint4 *>(tile.bucket_starts)[quad] = {};
        take_runs(batch, rest, period, sums, tile);
        if (!period.events) {
            period.start = sums.least(rest.earliest());
            continue;
        }
        OwnEvents held;
        uint32_t ranks[EACH];
        has_disorder = __syncthreads_or(load<RECORD>(batch, period, tile, held));
        if (has_disorder)
            break;
        rank(period, held, sums, tile, ranks);
        store(period, held, ranks, tile, merged);
        __syncthreads();
        merged += period.events * RECORD_WORDS;
        left -= period.events;
        period.start += period.is_whole ? period.reach + 1 : 0;
        period.reach =
            reach_for(float(period.reach) + 1, float(period.events)) / 2 + period.reach / 2;
    }
    if (has_disorder)
        *disorder = 1;
}

template <gem_record RECORD>
void launch(const Batch &batch, uint32_t blocks, uint32_t *ends, uint8_t *merged,
            uint32_t *disorder, cudaStream_t stream) {
    find_ends<RECORD><<<blocks, THREADS, 0, stream>>>(batch, ends);
    merge_segments<RECORD><<<blocks, THREADS, 0, stream>>>(
        batch, ends, reinterpret_cast<uint32_t *>(merged), disorder);
}

} // namespace

gem_status Merger::acquire(const gem_job &job, cudaStream_t stream) {
    most_blocks_ = job.options.sms * BLOCKS_AT_ONCE;
    const size_t bytes = batch_capacity(job) * GEM_WIDE_BYTES + RECORD_SLACK;
    CUDA_TRY(cudaMalloc(edges_.out(), most_blocks_ * THREADS * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(merged_.out(), bytes));
    // Disorder leaves some records unwritten, and those too must name channels that exist.
    CUDA_TRY(cudaMemsetAsync(merged_, 0, bytes, stream));
    return GEM_OK;
}

void Merger::release() {
    merged_.reset();
    edges_.reset();
}

gem_status Merger::merge(Batch &batch, uint32_t *disorder, cudaStream_t stream) const {
    const uint32_t blocks = GEM_MIN(batch.events / (PLACES * 3 / 4) + 1, most_blocks_);
    (batch.record == GEM_WIDE ? launch<GEM_WIDE> : launch<GEM_NARROW>)(batch, blocks, edges_,
                                                                       merged_, disorder, stream);
    CUDA_TRY(cudaGetLastError());
    batch.records = merged_;
    batch.record = GEM_WIDE;
    batch.streams = 1;
    batch.begin[0] = batch.first_channel[0] = 0;
    batch.end[0] = batch.events;
    return GEM_OK;
}

} // namespace gem

/* The fused pass: records go from device memory to histogram bins through shared memory alone.
 *
 * The batch is cut by time into one segment for each block that the GPU can hold. A block walks its
 * segment tile by tile (tile.cuh, packs.cuh): decode, merge, number packs, sort each, judge.
 * Cutting by time serves any number of streams, but pays no heed to packs; so a pack that runs past
 * a tile's end is folded into the block's table (table.cuh), however long it is. If it runs past
 * the segment's end too, two small kernels finish it: the later segments add their part, and its
 * owner judges it. */
#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/packs.cuh"

namespace gem {

/* What a segment leaves for the finishing kernels. */
struct Segment {
    bool has_foreign_part; // its events up to foreign_end belong to a pack that began earlier
    bool owns_open_pack;   // its table holds the start of a pack that goes on
    uint64_t foreign_end;
};

namespace {

constexpr uint32_t BLOCKS_A_MULTIPROCESSOR = 5;
constexpr uint32_t TARGET_PLACES = TILE_PLACES * 7 / 8; // leaves room for the rate to fluctuate

struct Scratch {
    Row *rows;
    Segment *segments;
    uint32_t channels;
    uint32_t pivot; // the longest stream, which is divided evenly to place the segments

    __device__ Table table(uint32_t segment) const {
        return {rows + size_t(segment) * channels, channels};
    }
};

/* A block's way through its segment. */
struct Walk {
    uint32_t cursor[GEM_MAX_STREAMS], end[GEM_MAX_STREAMS], cut[GEM_MAX_STREAMS];
    /* What lies around the cursors. */
    uint64_t next_time;
    bool segment_goes_on, pack_goes_on, disorder;
};

/* The time of the last event that goes to the segments before `segment`. */
__device__ uint64_t edge_time(const Batch &batch, const Scratch &scratch, uint32_t segment) {
    const uint32_t begin = batch.begin[scratch.pivot], length = batch.end[scratch.pivot] - begin;
    return read_time(batch.records, begin + uint32_t(uint64_t(length) * segment / gridDim.x));
}

/* Sets walk.cursor to the start of the block's segment, and walk.end to the first events after
 * `last_time` that follow. */
__device__ void find_range(const Batch &batch, const Scratch &scratch, uint64_t last_time,
                           Walk &walk) {
    if (threadIdx.x < batch.streams) {
        walk.cursor[threadIdx.x] = walk.cut[threadIdx.x] = batch.begin[threadIdx.x];
        walk.end[threadIdx.x] = batch.end[threadIdx.x];
    }
    __syncthreads();
    // Both search whole streams, so that neighbours agree on their edge even in unsorted input.
    if (blockIdx.x > 0)
        cut_after(batch, edge_time(batch, scratch, blockIdx.x), walk.cut, walk.end, UINT32_MAX,
                  walk.cursor);
    if (last_time != UINT64_MAX)
        cut_after(batch, last_time, walk.cut, walk.end, UINT32_MAX, walk.end);
    __syncthreads();
    if (threadIdx.x < batch.streams)
        walk.end[threadIdx.x] = max(walk.end[threadIdx.x], walk.cursor[threadIdx.x]);
    __syncthreads();
}

/* By warp 0: looks at the events on either side of the cursors. */
__device__ __forceinline__ void look_around(const Batch &batch, Walk &walk) {
    uint64_t previous = 0, next = UINT64_MAX;
    bool has_previous = false, has_next = false, segment_goes_on = false;
    for (uint32_t s = threadIdx.x; s < batch.streams; s += WARP) {
        const uint32_t cursor = walk.cursor[s];
        const bool follows = cursor > batch.begin[s], precedes = cursor < batch.end[s];
        const uint64_t before = read_time(batch.records, cursor - follows);
        const uint64_t after = read_time(batch.records, cursor - !precedes);
        previous = follows ? max(previous, before) : previous;
        next = precedes ? min(next, after) : next;
        has_previous |= follows;
        has_next |= precedes;
        segment_goes_on |= cursor < walk.end[s];
    }
    for (uint32_t distance = 1; distance < min(WARP, batch.streams); distance *= 2) {
        previous = max(previous, __shfl_xor_sync(ALL_LANES, previous, distance));
        next = min(next, __shfl_xor_sync(ALL_LANES, next, distance));
    }
    const bool has_both = __any_sync(ALL_LANES, has_previous) & __any_sync(ALL_LANES, has_next);
    segment_goes_on = __any_sync(ALL_LANES, segment_goes_on);
    if (threadIdx.x == 0) {
        walk.next_time = next;
        walk.segment_goes_on = segment_goes_on;
        walk.pack_goes_on = has_both && gem_rule_joins(&batch.rule, previous, next);
        walk.disorder = next < previous;
    }
}

/* By warp 0: lays the runs up to walk.cut end to end, and returns the places that they need. What
 * passes the tile's capacity is cut off. */
__device__ __forceinline__ uint32_t lay_out_runs(const Batch &batch, const Walk &walk, Tile &tile) {
    uint32_t total = 0;
    for (uint32_t s = threadIdx.x; s - threadIdx.x < batch.streams; s += WARP) {
        const uint32_t length = s < batch.streams ? walk.cut[s] - walk.cursor[s] : 0;
        uint32_t sum = (length + ITEMS - 1) / ITEMS * ITEMS;
        for (uint32_t distance = 1; distance < min(WARP, batch.streams); distance *= 2) {
            const uint32_t earlier = __shfl_up_sync(ALL_LANES, sum, distance);
            sum += threadIdx.x >= distance ? earlier : 0;
        }
        if (s < batch.streams)
            tile.offset[s + 1] = min(total + sum, TILE_CAPACITY);
        total += __shfl_sync(ALL_LANES, sum, min(WARP, batch.streams) - 1);
    }
    __syncwarp();
    return total;
}

/* By warp 0: moves the cursors past the runs, and returns the number of events in them. */
__device__ __forceinline__ uint32_t take_runs(const Batch &batch, Walk &walk, Tile &tile) {
    uint32_t events = 0;
    for (uint32_t s = threadIdx.x; s < batch.streams; s += WARP) {
        const uint32_t length =
            min(walk.cut[s] - walk.cursor[s], tile.offset[s + 1] - tile.offset[s]);
        tile.length[s] = length;
        tile.first_record[s] = walk.cursor[s];
        walk.cursor[s] += length;
        events += length;
    }
    for (uint32_t distance = 1; distance < min(WARP, batch.streams); distance *= 2)
        events += __shfl_xor_sync(ALL_LANES, events, distance);
    return events;
}

/* Chooses the next tile: `ticks` from the next event on, or as many fewer as it takes to fit. One
 * tick that holds too much can be split anywhere, since equal times have no order. */
__device__ __forceinline__ void plan_tile(const Batch &batch, uint32_t ticks, Walk &walk,
                                          Tile &tile) {
    const uint64_t start = walk.next_time;
    for (;; ticks /= 2) {
        const uint64_t last = start + min(uint64_t(ticks - 1), ~start);
        cut_after(batch, last, walk.cursor, walk.end, TILE_CAPACITY + 1, walk.cut);
        __syncthreads();
        const bool fits =
            threadIdx.x < WARP && (lay_out_runs(batch, walk, tile) <= TILE_CAPACITY || ticks == 1);
        if (fits) {
            const uint32_t events = take_runs(batch, walk, tile);
            look_around(batch, walk);
            if (threadIdx.x == 0) {
                tile.start = start;
                tile.ticks = uint32_t(last - start) + 1;
                tile.events = events;
            }
        }
        if (__syncthreads_or(fits))
            return;
    }
}

/* Aims the next tile at TARGET_PLACES, and meets the estimate halfway to damp its noise. */
__device__ uint32_t adapt_ticks(float ticks, float places) {
    const float estimate = ticks * __fdividef(TARGET_PLACES, places);
    return uint32_t(fminf(0.5f * (ticks + estimate) + 1, float(TILE_TICKS)));
}

__device__ uint32_t first_ticks(const Batch &batch, const Scratch &scratch) {
    const uint64_t duration = read_time(batch.records, batch.end[scratch.pivot] - 1) -
                              read_time(batch.records, batch.begin[scratch.pivot]);
    return adapt_ticks(float(duration) * TARGET_PLACES / float(batch.events), TARGET_PLACES);
}

/* The pack that is open between two tiles, if any. A foreign one began in an earlier segment. */
enum class Open { none, foreign, own };

/* Runs the stages after decoding, and returns what they leave open. */
__device__ __forceinline__ Open analyse_tile(const Batch &batch, const Scratch &scratch, Tile &tile,
                                             Open open, bool goes_on, Packs &packs, Tally &tally) {
    Held held = {};
    int32_t keys[ITEMS];
    merge(batch.streams, tile, held);
    const uint32_t heads = find_pack_heads(batch.rule, tile, held);
    const uint32_t count =
        number_packs(tile, held, heads, open != Open::none, goes_on, packs, keys);
    if (threadIdx.x == 0)
        tally.add(GEM_PACKS, count - (open != Open::none));
    __syncthreads();
    sort_packs(tile, held, packs, keys);
    __syncthreads();
    const uint32_t begin = packs.begin, end = max(packs.end, begin);
    const uint32_t clusters = list_clusters(batch.rule, tile, heads, begin, end, packs);
    __syncthreads();
    judge_clusters(batch, tile, packs, clusters, tally);

    const Table table = scratch.table(blockIdx.x);
    if (open == Open::own)
        fold(batch.rule, tile, 0, begin, table);
    if (open == Open::foreign && threadIdx.x == 0)
        scratch.segments[blockIdx.x].foreign_end = tile.start + tile.items[begin - 1].tick;
    if (open != Open::none && goes_on && count == 1)
        return open;
    if (open == Open::own)
        table.close(batch, tally);
    fold(batch.rule, tile, end, tile.events, table);
    return goes_on ? Open::own : Open::none;
}

__global__ void __launch_bounds__(THREADS, BLOCKS_A_MULTIPROCESSOR)
    analyse_segments(const __grid_constant__ Batch batch, const Scratch scratch) {
    __shared__ struct {
        Tile tile;
        Packs packs;
        Walk walk;
        Tally tally;
    } shared;
    auto &[tile, packs, walk, tally] = shared;
    tally.clear();
    if (threadIdx.x == 0)
        tile.offset[0] = 0;
    uint32_t ticks = first_ticks(batch, scratch);
    const bool is_last = blockIdx.x + 1 == gridDim.x;
    find_range(batch, scratch, is_last ? UINT64_MAX : edge_time(batch, scratch, blockIdx.x + 1),
               walk);
    if (threadIdx.x < WARP)
        look_around(batch, walk);
    __syncthreads();

    const bool has_foreign_part = walk.pack_goes_on && walk.segment_goes_on;
    Open open = has_foreign_part ? Open::foreign : Open::none;
    bool disorder = walk.disorder;
    while (walk.segment_goes_on && !disorder) {
        plan_tile(batch, ticks, walk, tile);
        disorder = __syncthreads_or(decode(batch, tile) || walk.disorder || tile.events == 0);
        if (disorder)
            break;
        open = analyse_tile(batch, scratch, tile, open, walk.pack_goes_on, packs, tally);
        ticks = adapt_ticks(float(tile.ticks), float(tile.offset[batch.streams]));
    }
    __syncthreads();
    tally.flush(batch.totals);
    if (threadIdx.x == 0) {
        scratch.segments[blockIdx.x].has_foreign_part = has_foreign_part;
        scratch.segments[blockIdx.x].owns_open_pack = open == Open::own;
        if (disorder)
            batch.totals->disorder = 1;
    }
}

__global__ void __launch_bounds__(THREADS)
    fold_foreign_parts(const __grid_constant__ Batch batch, const Scratch scratch) {
    __shared__ Walk walk;
    const Segment own = scratch.segments[blockIdx.x];
    if (!own.has_foreign_part || batch.totals->disorder)
        return;
    uint32_t owner = blockIdx.x - 1;
    while (!scratch.segments[owner].owns_open_pack)
        owner--;
    find_range(batch, scratch, own.foreign_end, walk);
    for (uint32_t s = 0; s < batch.streams; s++)
        for (uint32_t i = threadIdx.x; i < walk.end[s] - walk.cursor[s]; i += THREADS)
            scratch.table(owner).add(
                batch.rule, read_record(batch.records, walk.cursor[s] + i, batch.first_channel[s]));
}

__global__ void __launch_bounds__(THREADS)
    close_open_packs(const __grid_constant__ Batch batch, const Scratch scratch) {
    __shared__ Tally tally;
    if (!scratch.segments[blockIdx.x].owns_open_pack)
        return;
    tally.clear();
    scratch.table(blockIdx.x).close(batch, tally);
    tally.flush(batch.totals);
}

uint32_t blocks_for(size_t events, size_t most) {
    const size_t tiles = events / TARGET_PLACES + 1;
    return uint32_t(GEM_MIN(tiles, most));
}

} // namespace

gem_status FusedPass::acquire(const gem_streams &input, size_t events, cudaStream_t stream) {
    int device, multiprocessors, blocks_each;
    CUDA_TRY(cudaGetDevice(&device));
    CUDA_TRY(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
    CUDA_TRY(cudaFuncSetAttribute(analyse_segments, cudaFuncAttributePreferredSharedMemoryCarveout,
                                  cudaSharedmemCarveoutMaxShared));
    CUDA_TRY(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_each, analyse_segments, THREADS, 0));
    blocks_ = blocks_for(events, size_t(multiprocessors) * blocks_each);
    channels_ = GEM_CARD_CHANNELS;
    for (size_t s = 0; s < input.count; s++)
        channels_ = GEM_MAX(channels_, input.span[s].first_channel + GEM_CARD_CHANNELS);
    CUDA_TRY(cudaMalloc(rows_.out(), sizeof(Row) * channels_ * blocks_));
    CUDA_TRY(cudaMalloc(segments_.out(), sizeof(Segment) * blocks_));
    return reset(stream);
}

void FusedPass::release() {
    rows_.reset();
    segments_.reset();
}

gem_status FusedPass::reset(cudaStream_t stream) const {
    CUDA_TRY(cudaMemsetAsync(rows_, 0, sizeof(Row) * channels_ * blocks_, stream));
    return GEM_OK;
}

gem_status FusedPass::launch(const Batch &batch, cudaStream_t stream) const {
    Scratch scratch = {rows_, segments_, channels_, 0};
    for (uint32_t s = 1; s < batch.streams; s++)
        if (batch.end[s] - batch.begin[s] > batch.end[scratch.pivot] - batch.begin[scratch.pivot])
            scratch.pivot = s;
    const uint32_t blocks = blocks_for(batch.events, blocks_);
    analyse_segments<<<blocks, THREADS, 0, stream>>>(batch, scratch);
    CUDA_TRY(cudaGetLastError());
    fold_foreign_parts<<<blocks, THREADS, 0, stream>>>(batch, scratch);
    CUDA_TRY(cudaGetLastError());
    close_open_packs<<<blocks, THREADS, 0, stream>>>(batch, scratch);
    CUDA_TRY(cudaGetLastError());
    return GEM_OK;
}

} // namespace gem

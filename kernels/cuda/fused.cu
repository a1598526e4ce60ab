/* The fused pass: records go from device memory to histogram bins through shared memory alone.
 *
 * The batch is cut by time into one segment for each block that the GPU can hold. A block walks its
 * segment tile by tile (tile.cuh): decode, merge, mark packs, sort each by channel, judge. Cutting
 * by time serves any number of streams, but pays no heed to packs; so a pack that runs past a
 * tile's end is folded into the block's table (table.cuh), however long it is. If it runs past the
 * segment's end too, two small kernels finish it: the later segments add their part, and its owner
 * judges it. */
#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/tile.cuh"

namespace gem {

/* What a segment leaves for the finishing kernels. */
struct Segment {
    bool has_foreign_part; // its events up to foreign_end belong to a pack that began earlier
    bool owns_open_pack;   // its table holds the start of a pack that goes on
    uint64_t foreign_end;
};

namespace {

constexpr uint32_t BLOCKS_A_MULTIPROCESSOR = 6;
constexpr uint32_t TARGET_EVENTS = TILE_EVENTS * 7 / 8; // leaves room for the rate to fluctuate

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
    uint64_t next_time; // of the batch's first event from the cursors on, if has_next
    bool has_next, segment_has_next;
    bool starts_in_pack, starts_in_disorder;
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

/* By warp 0: finds what comes next at the cursors. */
__device__ void look_ahead(const Batch &batch, Walk &walk) {
    uint64_t next = UINT64_MAX;
    bool in_batch = false, in_segment = false;
    for (uint32_t s = threadIdx.x; s < batch.streams; s += WARP) {
        in_segment |= walk.cursor[s] < walk.end[s];
        if (walk.cursor[s] < batch.end[s]) {
            in_batch = true;
            next = min(next, read_time(batch.records, walk.cursor[s]));
        }
    }
    next = warp_min(next);
    in_batch = __any_sync(ALL_LANES, in_batch);
    in_segment = __any_sync(ALL_LANES, in_segment);
    if (threadIdx.x == 0) {
        walk.next_time = next;
        walk.has_next = in_batch;
        walk.segment_has_next = in_segment;
    }
}

/* By warp 0: looks across the segment's leading edge. */
__device__ void enter_segment(const Batch &batch, Walk &walk) {
    uint64_t before = 0;
    bool any = false;
    for (uint32_t s = threadIdx.x; s < batch.streams; s += WARP)
        if (walk.cursor[s] > batch.begin[s]) {
            any = true;
            before = max(before, read_time(batch.records, walk.cursor[s] - 1));
        }
    before = ~warp_min(~before);
    any = __any_sync(ALL_LANES, any);
    look_ahead(batch, walk);
    if (threadIdx.x == 0) {
        walk.starts_in_pack = any && gem_rule_joins(&batch.rule, before, walk.next_time);
        walk.starts_in_disorder = walk.next_time < before;
    }
}

/* By warp 0: lays the runs up to walk.cut end to end, and returns their total length. What passes
 * the tile's capacity is cut off. */
__device__ uint32_t lay_out_runs(const Batch &batch, const Walk &walk, Tile &tile) {
    uint32_t total = 0;
    for (uint32_t s = threadIdx.x; s - threadIdx.x < batch.streams; s += WARP) {
        uint32_t sum = s < batch.streams ? walk.cut[s] - walk.cursor[s] : 0;
        for (uint32_t distance = 1; distance < min(WARP, batch.streams); distance *= 2) {
            const uint32_t earlier = __shfl_up_sync(ALL_LANES, sum, distance);
            sum += threadIdx.x >= distance ? earlier : 0;
        }
        if (s < batch.streams)
            tile.offset[s + 1] = min(total + sum, TILE_EVENTS);
        total += __shfl_sync(ALL_LANES, sum, min(WARP, batch.streams) - 1);
    }
    __syncwarp();
    return total;
}

/* By warp 0: moves the cursors past the tile. */
__device__ void take_runs(const Batch &batch, Walk &walk, Tile &tile) {
    for (uint32_t s = threadIdx.x; s < batch.streams; s += WARP) {
        tile.origin[s] = walk.cursor[s] - tile.offset[s];
        walk.cursor[s] = tile.origin[s] + tile.offset[s + 1];
    }
}

/* Asks for about as much of each stream as this tile took, which is what the next will take. */
__device__ void prefetch_next(const Batch &batch, const Walk &walk, const Tile &tile) {
    const uint32_t i = threadIdx.x * ITEMS;
    if (i >= tile.events)
        return;
    const uint32_t s = stream_at(tile, batch.streams, 1, i);
    const uint32_t ahead = i - tile.offset[s];
    if (ahead < walk.end[s] - walk.cursor[s]) {
        const uint8_t *record = batch.records + size_t(walk.cursor[s] + ahead) * GEM_RECORD_BYTES;
        asm volatile("prefetch.global.L2 [%0];" ::"l"(record));
    }
}

/* Chooses the next tile: `ticks` from the next event on, or as many fewer as it takes to fit. One
 * tick that holds too much can be split anywhere, since equal times have no order. */
__device__ void plan_tile(const Batch &batch, uint32_t ticks, Walk &walk, Tile &tile) {
    const uint64_t start = walk.next_time;
    for (;; ticks /= 2) {
        const uint64_t last = start + min(uint64_t(ticks - 1), ~start);
        cut_after(batch, last, walk.cursor, walk.end, TILE_EVENTS + 1, walk.cut);
        __syncthreads();
        bool fits = false;
        if (threadIdx.x < WARP) {
            const uint32_t events = lay_out_runs(batch, walk, tile);
            fits = events <= TILE_EVENTS || ticks == 1;
            if (fits) {
                take_runs(batch, walk, tile);
                look_ahead(batch, walk);
            }
            if (fits && threadIdx.x == 0) {
                tile.start = start;
                tile.ticks = uint32_t(last - start) + 1;
                tile.events = min(events, TILE_EVENTS);
                tile.clusters = 0;
            }
        }
        if (__syncthreads_or(fits))
            return;
    }
}

/* Aims the next tile at TARGET_EVENTS, and meets the estimate halfway to damp its noise. */
__device__ uint32_t adapt_ticks(float ticks, float events) {
    const float estimate = ticks * __fdividef(TARGET_EVENTS, events);
    return uint32_t(fminf(0.5f * (ticks + estimate) + 1, float(TILE_TICKS)));
}

__device__ uint32_t first_ticks(const Batch &batch, const Scratch &scratch) {
    const uint64_t duration = read_time(batch.records, batch.end[scratch.pivot] - 1) -
                              read_time(batch.records, batch.begin[scratch.pivot]);
    return adapt_ticks(float(duration) * TARGET_EVENTS / float(batch.events), TARGET_EVENTS);
}

/* Returns which of tile.items holds the merged events. */
__device__ uint32_t merge_runs(const Batch &batch, Tile &tile) {
    uint32_t side = 0;
    for (uint32_t width = 1; width < batch.streams; width *= 2, side ^= 1) {
        merge_pairs(tile, batch.streams, width, tile.items[side], tile.items[side ^ 1]);
        __syncthreads();
    }
    return side;
}

/* The pack that is open between two tiles, if any. A foreign one began in an earlier segment. */
enum class Open { none, foreign, own };

/* Runs the stages after the merge, and returns what they leave open. */
__device__ Open analyse_tile(const Batch &batch, const Scratch &scratch, Tile &tile, uint32_t side,
                             Open open, bool runs_on, Tally &tally) {
    const Item *merged = tile.items[side];
    const Table table = scratch.table(blockIdx.x);
    const uint32_t packs = mark_packs(batch.rule, tile, merged);
    if (threadIdx.x % WARP == 0)
        tally.add(GEM_PACKS, packs - (threadIdx.x == 0 && open != Open::none));
    __syncthreads();

    uint32_t begin = 0, end = tile.events;
    if (open != Open::none) {
        begin = pack_end(tile, 0);
        if (open == Open::own)
            fold(batch.rule, tile, merged, 0, begin, table);
        else if (threadIdx.x == 0)
            scratch.segments[blockIdx.x].foreign_end = tile.start + merged[begin - 1].tick;
        if (begin == end && runs_on)
            return open;
        if (open == Open::own)
            table.close(batch, tally);
    }
    if (runs_on) {
        end = pack_begin(tile, end - 1);
        fold(batch.rule, tile, merged, end, tile.events, table);
    }
    sort_packs(batch.rule, tile, merged, tile.items[side ^ 1], begin, end);
    __syncthreads();
    judge_clusters(batch, tile, tile.items[side ^ 1], tally);
    return runs_on ? Open::own : Open::none;
}

__global__ void __launch_bounds__(THREADS, BLOCKS_A_MULTIPROCESSOR)
    analyse_segments(const __grid_constant__ Batch batch, const Scratch scratch) {
    __shared__ Walk walk;
    __shared__ Tile tile;
    __shared__ Tally tally;
    tally.clear();
    if (threadIdx.x == 0)
        tile.offset[0] = 0;
    uint32_t ticks = first_ticks(batch, scratch);
    const bool is_last = blockIdx.x + 1 == gridDim.x;
    find_range(batch, scratch, is_last ? UINT64_MAX : edge_time(batch, scratch, blockIdx.x + 1),
               walk);
    if (threadIdx.x < WARP)
        enter_segment(batch, walk);
    __syncthreads();

    const bool has_foreign_part = walk.starts_in_pack && walk.segment_has_next;
    Open open = has_foreign_part ? Open::foreign : Open::none;
    bool disorder = walk.starts_in_disorder;
    while (walk.segment_has_next && !disorder) {
        plan_tile(batch, ticks, walk, tile);
        prefetch_next(batch, walk, tile);
        disorder = __syncthreads_or(decode(batch, tile) || tile.events == 0);
        if (disorder)
            break;
        const uint32_t side = merge_runs(batch, tile);
        const uint64_t last_time = tile.start + tile.items[side][tile.events - 1].tick;
        const bool runs_on =
            walk.has_next && gem_rule_joins(&batch.rule, last_time, walk.next_time);
        disorder = walk.next_time < last_time;
        ticks = adapt_ticks(float(tile.ticks), float(tile.events));
        open = analyse_tile(batch, scratch, tile, side, open, runs_on, tally);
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
    const size_t tiles = events / TARGET_EVENTS + 1;
    return uint32_t(GEM_MIN(tiles, most));
}

} // namespace

gem_status FusedPass::open(const gem_streams &input, size_t events, cudaStream_t stream) {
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

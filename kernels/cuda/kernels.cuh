/* The fused pass: records go from device memory to histogram bins through shared memory alone.
 *
 * The batch is divided into a segment for each block, and a block walks its
 * own tile by tile. Its warps have three roles, and meet once a tile:
 *
 *   scout.cuh    one warp charts the next tile
 *   cleaner.cuh  one warp zeroes this tile's bins
 *   tile.cuh     the workers load, decode and merge it,
 *   packs.cuh    sort its packs by channel and list the clusters,
 *   spread.cuh   with a head start if the packs are long,
 *   judge.cuh    and, after the meeting, count those
 *
 * Tiles and segments end between packs where that is near. A longer pack is folded into the carry
 * of the block in which it starts (carry.cuh). If it runs on into later segments, the second kernel
 * adds their part, and judges it. */
#pragma once

#include "kernels/cuda/cleaner.cuh"
#include "kernels/cuda/judge.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/scout.cuh"
#include "kernels/cuda/spread.cuh"

namespace gem {
namespace { // fused.cu and nested.cu each compile these kernels

/* A block's shared memory starts with this, and then has what the Layout says. */
struct Header {
    Ends ends;
    bool spreads; // the packs of the last tile were long
    Exchange exchange;
    Criteria criteria;
    Tally tally;
};

template <typename Key> struct Block : Header {
    Copier<Shape<Key>::WORKERS> copier;
    Tile<Key> tile;
};

template <typename Key> __host__ __device__ uint32_t records_start(bool loads_ahead) {
    return sizeof(Block<Key>) - (loads_ahead ? 0 : sizeof(Tile<Key>));
}

template <typename Key> size_t records_end(gem_record record, uint32_t streams, bool loads_ahead) {
    const auto offset = record == GEM_WIDE ? records_offset<GEM_WIDE> : records_offset<GEM_NARROW>;
    const size_t bytes = offset(Shape<Key>::WORKERS, streams) * sizeof(uint4);
    return GEM_MAX(records_start<Key>(loads_ahead) + bytes, sizeof(Block<Key>));
}

/* There is a chart for the tile being judged, one for the tile being loaded, and one for the scout
 * to write. */
constexpr uint32_t CHARTS = 3;

inline Layout lay_out(gem_record record, uint32_t streams, uint32_t counted_bins,
                      bool loads_ahead) {
    Layout layout = {};
    layout.loads_ahead = loads_ahead;
    layout.counted_bins = counted_bins;
    layout.charts = GEM_MAX(records_end<Narrow>(record, streams, loads_ahead),
                            records_end<Wide>(record, streams, loads_ahead));
    layout.chart_size = sizeof(Chart) + (streams + 1) * sizeof(Run);
    layout.edges = layout.charts + CHARTS * layout.chart_size;
    layout.counts = layout.edges + Walk::EDGES * streams * sizeof(uint32_t);
    layout.size = layout.counts + counted_bins * sizeof(uint32_t);
    return layout;
}

__device__ __forceinline__ Chart &chart_of(const Scratch &scratch, uint32_t tile) {
    return *shared_at<Chart>(scratch.layout.charts + tile % CHARTS * scratch.layout.chart_size);
}

__device__ __forceinline__ Walk walk_of(const Batch &batch, const Scratch &scratch) {
    return {shared_at<uint32_t>(scratch.layout.edges), batch.streams};
}

__device__ __forceinline__ Counts counts_of(const Scratch &scratch) {
    return {shared_at<uint32_t>(scratch.layout.counts), scratch.layout.counted_bins};
}

__device__ Carry carry_of(const Scratch &scratch, uint32_t segment) {
    return {scratch.rows + size_t(segment) * scratch.channels, scratch.channels};
}

/* The barrier at which all warps meet once a tile. After it, this tile's bins and the next tile's
 * chart are ready. Disorder ends the block's work, and so does a chart with no events. */
template <typename Key> __device__ __forceinline__ bool meet(bool saw_disorder) {
    return Shape<Key>::Everyone::any(saw_disorder);
}

template <gem_record RECORD, typename Key>
__device__ __forceinline__ void scout_segment(const Batch &batch, const Scratch &scratch,
                                              Block<Key> &block) {
    Scout<RECORD, Key> scout(batch, walk_of(batch, scratch), block.ends);
    for (uint32_t tile = 0;; tile++) {
        scout.chart_tile(chart_of(scratch, tile));
        const bool disorder = meet<Key>(scout.saw_disorder());
        if (disorder)
            scratch.ledger->disorder = 1;
        if (disorder || !chart_of(scratch, tile).events)
            return;
    }
}

template <typename Key>
__device__ __forceinline__ void clean_segment(const Batch &batch, const Scratch &scratch) {
    Cleaner cleaner(batch, scratch.clearing);
    const bool is_quick = sizeof(Key) == 4 && SliceAxes::suit(batch.rule);
    const bool takes_two =
        !scratch.layout.counted_bins && slice_bins_on_row(batch.rule.axes) <= INT32_MAX;
    for (uint32_t tile = 0; !meet<Key>(false) && chart_of(scratch, tile).events; tile++) {
        Chart &chart = chart_of(scratch, tile);
        const Slices slices = cleaner.prepare(chart.start, chart.last);
        if (lane() == 0)
            chart.slices = is_quick && (takes_two || slices.turn == UINT32_MAX) ? slices : Slices{};
    }
    cleaner.finish();
}

/* The pack that is open between two tiles, if any. A foreign one began in an earlier segment. */
enum class Open { none, foreign, own };

/* Deals with the packs at a tile's ends, and returns what that leaves open. */
template <typename Key>
__device__ __forceinline__ Open fold_open_packs(const Batch &batch, const Scratch &scratch,
                                                Block<Key> &block, const Chart &chart, Whole whole,
                                                Open open) {
    using S = Shape<Key>;
    const Carry carry = carry_of(scratch, blockIdx.x);
    const auto fold = [&](uint32_t begin, uint32_t end) {
        for (uint32_t place = begin + threadIdx.x; place < end; place += S::WORKERS)
            carry.add(batch.rule, event_at(block.tile, chart.start, place));
    };
    if (open == Open::own)
        fold(0, whole.begin);
    if (open == Open::foreign && threadIdx.x == 0)
        scratch.segments[blockIdx.x].foreign_end =
            event_at(block.tile, chart.start, whole.begin - 1).time;
    if (whole.begin == chart.events && chart.ends_open)
        return open;
    if (open == Open::own)
        carry.close<S::WORKERS>(batch, block.tally);
    fold(whole.end, chart.events);
    return chart.ends_open ? Open::own : Open::none;
}

/* Takes a decoded tile as far as its list of clusters, and returns their number. */
template <typename Key>
__device__ __forceinline__ uint32_t find_clusters(const gem_rule &rule, const Chart &chart,
                                                  uint32_t run, Block<Key> &block, Whole &whole) {
    const uint32_t first = threadIdx.x * ITEMS, events = chart.events;
    Held<Key> held;
    merge(chart, run, block.tile, held);
    uint32_t heads = find_pack_heads(rule, chart, held);
    block.tally.add(GEM_PACKS, __popc(heads));
    whole = find_whole_packs<Key>(chart, heads, block.exchange);
    // Outside the whole packs, each place counts as a pack, and so stays as it is.
    const uint32_t from_begin = items_from(whole.begin, first);
    heads |= items_from(whole.end, first) | (items_from(0, first) ^ from_begin);
    if (block.spreads)
        spread_packs(rule.axes, heads, block.tile, block.exchange, held.keys);
    const uint32_t within_packs = sort_packs(events, heads, block.tile, block.exchange, held);
    if (threadIdx.x == 0)
        block.spreads = spreading_pays<Key>(within_packs);
    heads |= find_steps(held, Key(rule.readout.channel_gap));
    return list_places(heads & from_begin & ~items_from(whole.end + 1, first), block.tile,
                       block.exchange) -
           1;
}

/* Counts the tile's clusters, once the bins are ready. */
template <typename Key>
__device__ __forceinline__ void count_clusters(const Batch &batch, const Scratch &scratch,
                                               uint32_t tile, uint32_t clusters,
                                               Block<Key> &block) {
    const Chart &chart = chart_of(scratch, tile);
    const Counts counts = counts_of(scratch);
    if (counts.bins && tile > 0 && chart_of(scratch, tile - 1).slices.bins != chart.slices.bins)
        counts.flush<Shape<Key>::WORKERS>(chart_of(scratch, tile - 1).slices.bins);
    if (sizeof(Key) == 4 && chart.slices.bins)
        judge_clusters<true>(batch, block.criteria, block.tile, clusters, chart.start, chart.slices,
                             counts, block.tally);
    else
        judge_clusters<false>(batch, block.criteria, block.tile, clusters, chart.start, {}, counts,
                              block.tally);
}

template <gem_record RECORD, typename Key>
__device__ __forceinline__ void work_on_segment(const Batch &batch, const Scratch &scratch,
                                                Block<Key> &block) {
    using S = Shape<Key>;
    const bool loads_ahead = scratch.layout.loads_ahead;
    Open open = block.ends.first.is_open ? Open::foreign : Open::none;
    Share share = {};
    const auto load = [&](const Chart &chart) {
        if (chart.events)
            share = start_loading<RECORD>(
                batch, chart, shared_at<uint4>(records_start<Key>(loads_ahead)), block.copier);
    };
    if (meet<Key>(false))
        return;
    load(chart_of(scratch, 0));
    uint32_t tile = 0;
    for (; chart_of(scratch, tile).events; tile++) {
        const Chart &chart = chart_of(scratch, tile);
        block.copier.finish(tile % 2);
        const bool disorder = decode<RECORD>(chart, share, block.tile);
        Whole whole = {};
        const uint32_t clusters =
            disorder ? 0 : find_clusters(batch.rule, chart, share.run, block, whole);
        if (!loads_ahead)
            block.copier.release();
        if (meet<Key>(disorder))
            return;
        if (loads_ahead)
            load(chart_of(scratch, tile + 1));
        count_clusters(batch, scratch, tile, clusters, block);
        if (open != Open::none || chart.ends_open)
            open = fold_open_packs(batch, scratch, block, chart, whole, open);
        if (!loads_ahead) {
            S::Workers::wait();
            load(chart_of(scratch, tile + 1));
        }
    }
    S::Workers::wait();
    if (tile > 0)
        counts_of(scratch).flush<S::WORKERS>(chart_of(scratch, tile - 1).slices.bins);
    block.tally.flush(scratch);
    if (threadIdx.x == 0)
        scratch.segments[blockIdx.x].is_all_foreign = open == Open::foreign;
}

/* Two warps find the ends of the block's segment, one each. The tile's memory is still free for
 * their searches. */
template <gem_record RECORD>
__device__ __forceinline__ void find_segment(const Batch &batch, const Scratch &scratch,
                                             bool at_end, Block<Narrow> &block) {
    const Walk walk = walk_of(batch, scratch);
    Segment &segment = scratch.segments[blockIdx.x];
    const Edge edge = at_end ? walk.end : walk.cursor,
               low = block.tile.readings + at_end * 2 * MOST_STREAMS;
    const Section section(scratch.sections);
    section.bound(batch, low, low + MOST_STREAMS);
    const uint32_t events = events_between(batch, low, low + MOST_STREAMS);
    const Sides sides = find_segment_edge<RECORD>(batch, section.own + at_end, section.segments,
                                                  events, low, low + MOST_STREAMS, edge);
    copy_edge(batch, edge, at_end ? segment.end : segment.begin);
    if (lane() == 0 && at_end)
        block.ends.last = sides;
    if (lane() == 0 && !at_end) {
        block.ends.first = sides;
        block.ends.events = events / section.segments;
        segment.section = section.number;
        segment.has_foreign_part = sides.is_open;
        segment.countdown = 0;
        if (sides.is_open)
            scratch.ledger->open_epoch = scratch.clearing.epoch;
    }
}

template <gem_record RECORD, typename Key>
__device__ __forceinline__ void take_role(const Batch &batch, const Scratch &scratch,
                                          uint32_t warp) {
    constexpr uint32_t WORKERS = Shape<Key>::WORKERS;
    Block<Key> &block = *shared_at<Block<Key>>(0);
    if (threadIdx.x == 0)
        block.copier.open();
    block.copier.release();
    if (warp < WORKERS / WARP)
        work_on_segment<RECORD>(batch, scratch, block);
    else if (warp == WORKERS / WARP)
        scout_segment<RECORD>(batch, scratch, block);
    else if (warp == WORKERS / WARP + 1)
        clean_segment<Key>(batch, scratch);
}

/* This is not inlined, because the registers that wide keys need would slow narrow keys too. */
template <gem_record RECORD>
__device__ __noinline__ void take_wide_role(const Batch &batch, const Scratch &scratch) {
    take_role<RECORD, Wide>(batch, scratch, warp_number());
}

/* Narrow keys are enough as long as their range of ticks holds, on average, half a tile of the
 * segment's events. */
__device__ __forceinline__ bool needs_wide_keys(const Scratch &scratch, const Ends &ends) {
    const uint64_t duration = ends.last.previous - ends.first.next;
    return duration / Shape<Narrow>::TICKS > ends.events / (Shape<Narrow>::PLACES / 2) ||
           scratch.channels > PACK_UNIT<Narrow> >> SLOT_BITS;
}

constexpr uint32_t ANALYSERS = Shape<Narrow>::THREADS;

template <gem_record RECORD>
__global__ void __launch_bounds__(ANALYSERS, 3)
    analyse_segments(const __grid_constant__ Batch batch, const __grid_constant__ Scratch scratch) {
    Block<Narrow> &block = *shared_at<Block<Narrow>>(0);
    const uint32_t warp = warp_number();
    if (warp < 2)
        find_segment<RECORD>(batch, scratch, warp, block);
    if (threadIdx.x == ANALYSERS - 1) {
        block.spreads = false;
        block.criteria.rule = batch.rule;
        block.criteria.axes.set(batch.rule);
    }
    block.tally.clear();
    counts_of(scratch).clear();
    __syncthreads();
    if (needs_wide_keys(scratch, block.ends))
        take_wide_role<RECORD>(batch, scratch);
    else
        take_role<RECORD, Narrow>(batch, scratch, warp);
}

constexpr uint32_t FINISHERS = 256;
using Finishers = Barrier<1, FINISHERS>;

/* Adds the block's part of a foreign pack to the carry of the block in which that pack began. The
 * last block to do so closes the carry. */
template <gem_record RECORD>
__device__ __forceinline__ void finish_foreign_part(const Batch &batch, const Scratch &scratch) {
    __shared__ uint32_t owner;
    __shared__ Tally tally;
    const Segment &own = scratch.segments[blockIdx.x];
    if (threadIdx.x == 0)
        owner = 0;
    tally.clear();
    Finishers::wait();
    for (uint32_t earlier = threadIdx.x; earlier < blockIdx.x; earlier += FINISHERS)
        if (!scratch.segments[earlier].is_all_foreign)
            atomicMax(&owner, earlier);
    Finishers::wait();

    const Carry carry = carry_of(scratch, owner);
    const uint64_t last_time = own.foreign_end;
    for (uint32_t s = 0; s < batch.streams; s++)
        for (size_t i = size_t(own.begin[s]) + threadIdx.x, end = own.end[s]; i < end;
             i += FINISHERS) {
            const gem_event event =
                read_record<RECORD>(batch.records, uint32_t(i), batch.first_channel[s]);
            if (event.time > last_time)
                break;
            if (!carry.was_seen_full(batch.rule, event.channel))
                carry.add(batch.rule, event);
        }
    fence();
    Finishers::wait();

    // Only the block where the pack ends knows how many take part. It chooses its step so that all
    // steps add up to 2^31, by which the last to arrive knows that it is the last.
    const uint32_t step = own.is_all_foreign ? 1 : (1u << 31) - (blockIdx.x - owner - 1);
    if (!Finishers::any(threadIdx.x == 0 &&
                        atomicAdd(&scratch.segments[owner].countdown, step) + step == 1u << 31))
        return;
    fence();
    carry.close<FINISHERS>(batch, tally);
    tally.flush(scratch);
}

/* The second kernel finishes the packs that cross segments, of which there are mostly none. Then it
 * moves the counters to host memory, which saves the host a copy. */
template <gem_record RECORD>
__global__ void __launch_bounds__(FINISHERS)
    finish_segments(const __grid_constant__ Batch batch, const __grid_constant__ Scratch scratch) {
    Ledger &ledger = *scratch.ledger;
    const uint32_t disorder = ledger.disorder;
    bool reports = blockIdx.x == 0;
    if (ledger.open_epoch == scratch.clearing.epoch && !disorder) {
        if (scratch.segments[blockIdx.x].has_foreign_part)
            finish_foreign_part<RECORD>(batch, scratch);
        fence();
        Finishers::wait();
        reports = Finishers::any(threadIdx.x == 0 &&
                                 atomicInc(&ledger.finished, gridDim.x - 1) == gridDim.x - 1);
        fence();
    }
    if (!reports)
        return;
    for (uint32_t i = threadIdx.x; i < scratch.sections.count * GEM_COMMON_COUNTERS;
         i += FINISHERS) {
        const uint32_t section = i / GEM_COMMON_COUNTERS, counter = i % GEM_COMMON_COUNTERS;
        scratch.reports[section][counter] = atomicExch(&ledger.counters[section][counter], 0);
    }
    if (disorder)
        scratch.faults->disorder = disorder;
}

template <gem_record RECORD> Kernels list_kernels() {
    return {{reinterpret_cast<const void *>(analyse_segments<RECORD>), ANALYSERS},
            {reinterpret_cast<const void *>(finish_segments<RECORD>), FINISHERS}};
}

Kernels list_kernels(gem_record record) {
    return record == GEM_WIDE ? list_kernels<GEM_WIDE>() : list_kernels<GEM_NARROW>();
}

} // namespace
} // namespace gem

/* A first look at a tile of a row, which takes the clusters that are plain to see.
 *
 * A burst is a stream's events between two pauses of more than max_gap. At a low rate most bursts
 * are one photon, and one that keeps away from the other cards' channels has no link to anything
 * else. So a warp walks a tile's streams one by one, and each lane sorts a burst by channel in its
 * registers. If every event is then linked to the next, the burst is a cluster, and is judged on
 * the spot. The other bursts wait until there is one for each lane. They are then split where they
 * skip a channel, and each piece gets the same test. What fails it is left over for the sieve. */
#pragma once

#include <algorithm>

#include "kernels/cuda/networks.cuh"
#include "kernels/cuda/slice_axes.cuh"
#include "kernels/cuda/tiling.cuh"

namespace gem {

constexpr uint32_t SKIMMERS = 4;                               // warps in a block
constexpr uint32_t LONGEST_CLUSTER = 6, LONGEST_BURST = ITEMS; // that are not left over unseen

/* Whether the batch can be skimmed, and is likely to gain by it. */
inline bool skimming_suits(const Batch &batch, const Tiling &tiling) {
    constexpr uint32_t MOST_STREAMS = 16;
    constexpr double CROWDED = 0.6; // a stream's events within max_gap of a tick
    const gem_rule &rule = batch.rule;
    const double events = batch.end[tiling.guide] - batch.begin[tiling.guide];
    return rule.readout.layout == GEM_ROW && batch.record == GEM_NARROW && !tiling.is_border &&
           rule.readout.channel_gap == 1 && rule.linking.max_gap <= UINT8_MAX / LONGEST_BURST &&
           SliceAxes::suit(rule) && batch.streams <= MOST_STREAMS &&
           std::is_sorted(batch.first_channel, batch.first_channel + batch.streams) &&
           events * (rule.linking.max_gap + 1) < CROWDED * double(tiling.latest - tiling.earliest);
}

/* A key is an event's channel on its card, its ticks since its burst began, and its charge, in 8, 8
 * and 16 bits. */
class Skimmer {
    static constexpr uint32_t TURNS = 4, VIEW = TURNS * WARP; // about a burst for each lane
    static constexpr uint32_t NO_KEY = 0xFFFF0000;            // comes last, and has no charge

  public:
    struct Burst {
        uint32_t record, size;
    };

    struct Memory {
        union {
            struct {
                /* Here a key's ticks count from the start of the tile, and run into its channel. */
                uint32_t keys[VIEW], ticks[VIEW];
                uint8_t starts[VIEW + 1]; // of the bursts in view
            };
            uint32_t sorted[LONGEST_BURST][WARP]; // the keys of a waiting burst for each lane
        };
        Burst waiting[2 * WARP];
        uint32_t tally[GEM_COMMON_COUNTERS];
    };

    __device__ Skimmer(const Batch &batch, const Tiling &tiling, const SliceAxes &axes,
                       Memory &memory)
        : batch_(batch), tiling_(tiling), axes_(axes), memory_(memory) {}

    /* The whole warp calls this. A tile that one sieve could not hold is put off. */
    __device__ __forceinline__ void skim(uint32_t tile) {
        const uint32_t streams = batch_.streams, *starts = tiling_.starts + tile * streams;
        const uint32_t s = min(lane(), streams - 1), from = starts[s], until = starts[streams + s];
        const uint32_t events = warp_sum(lane() < streams ? min(until - from, 1u << 16) : 0);
        const uint32_t offset = warp_sum(lane() < streams ? from - batch_.begin[s] : 0);
        if (!tiling_.fits_sieve(tile, events)) {
            if (lane() == 0)
                tiling_.put_off[1 + atomicAdd(tiling_.put_off, 1)] = tile;
            return;
        }
        begin_tile(tile);
        next_leftover_ = offset;
        for (uint32_t stream = 0; stream < streams; stream++)
            skim_stream(stream, __shfl_sync(ALL_LANES, from, stream),
                        __shfl_sync(ALL_LANES, until, stream));
        tiling_.outcomes.add_tally(row_, memory_.tally, lane());
        if (lane() == 0) {
            tiling_.offsets[tile] = offset;
            tiling_.counts[tile] = next_leftover_ - offset;
        }
    }

  private:
    __device__ void begin_tile(uint32_t tile) {
        const gem_axes &axes = batch_.rule.axes;
        const gem_surroundings around = tiling_.surroundings(tile, tile + 1);
        const uint32_t gap = batch_.rule.linking.max_gap;
        const uint64_t last = tiling_.ticks[tile + 1];
        start_ = tiling_.ticks[tile];
        span_ = uint32_t(last - start_);
        // Being too careful only leaves a cluster over.
        first_safe_ = around.has_before ? gap + 1 : 0;
        safe_until_ = span_ - min(span_, around.has_after ? gap : 0);
        const uint64_t slice = gem_axes_nearest_slice(&axes, start_);
        const uint64_t slice_start = axes.time_start + slice * axes.time_width;
        const bool is_in_slice = start_ >= slice_start && last - slice_start < axes.time_width;
        slice_ = is_in_slice ? batch_.bins + slice * slice_bins_on_row(axes) : nullptr;
        row_ = tiling_.outcomes.by_slice ? uint32_t(slice) : 0;
        if (lane() < GEM_COMMON_COUNTERS)
            memory_.tally[lane()] = 0;
    }

    /* The streams come in the order of their first channels. So a later one has no channel below
     * the next first channel, and how high the earlier ones reach is known by now. */
    __device__ __forceinline__ void skim_stream(uint32_t stream, uint32_t from, uint32_t until) {
        first_channel_ = batch_.first_channel[stream];
        lowest_safe_ = highest_seen_ + 2 - first_channel_;
        highest_safe_ = stream + 1 < batch_.streams
                            ? int32_t(batch_.first_channel[stream + 1]) - first_channel_ - 2
                            : UINT8_MAX;
        highest_channel_ = 0;
        for (bool is_within_burst = false; from < until || waiting_;) {
            while (from < until && waiting_ < WARP)
                from += skim_view(from, until - from, is_within_burst);
            if (waiting_)
                split_waiting();
        }
        highest_seen_ = max(highest_seen_, first_channel_ + int32_t(warp_max(highest_channel_)));
    }

    __device__ static uint32_t key_of(const gem_event &event, uint32_t tick) {
        return event.channel * (1 << 24) + tick * (1 << 16) + event.charge;
    }

    /* Loads the next events, of the `left` that the stream has. Returns how many bursts start among
     * them; the stream's end counts as one. Past that end, its last event repeats. */
    template <bool IS_FULL> __device__ __forceinline__ uint32_t look(uint32_t from, uint32_t left) {
        uint32_t ticks[TURNS], wrong_high = 0, latest = 0, count = 0;
#pragma unroll
        for (uint32_t turn = 0; turn < TURNS; turn++) {
            const uint32_t i = turn * WARP + lane();
            const RecordWords record(batch_.records, from + (IS_FULL ? lane() : min(i, left - 1)));
            const gem_event event =
                record.decode(record.load(IS_FULL ? turn * WARP * GEM_NARROW_BYTES / 4 : 0), 0);
            memory_.ticks[i] = ticks[turn] = uint32_t(event.time - start_);
            memory_.keys[i] = key_of(event, ticks[turn]);
            wrong_high |= uint32_t((event.time - start_) >> 32);
            latest = max(latest, ticks[turn]);
            highest_channel_ = max(highest_channel_, event.channel);
        }
        __syncwarp();
        bool disorder = wrong_high || latest > span_;
#pragma unroll
        for (uint32_t turn = 0; turn < TURNS; turn++) {
            const uint32_t i = turn * WARP + lane(), before = memory_.ticks[turn || i ? i - 1 : 0];
            disorder |= ticks[turn] < before;
            const bool starts = (!turn && !i) | (!IS_FULL && i == left) |
                                (ticks[turn] - before > batch_.rule.linking.max_gap);
            const uint32_t all_starts = __ballot_sync(ALL_LANES, starts);
            if (starts)
                memory_.starts[count + among_lower_lanes(all_starts)] = uint8_t(i);
            count += __popc(all_starts);
        }
        if (disorder)
            *tiling_.disorder = true;
        __syncwarp();
        return count;
    }

    /* Deals with a burst in each lane, and returns the events that it has passed. */
    __device__ __forceinline__ uint32_t skim_view(uint32_t from, uint32_t left,
                                                  bool &is_within_burst) {
        const uint32_t starts = left >= VIEW ? look<true>(from, left) : look<false>(from, left);
        if (starts == 1 || is_within_burst) {
            // Of a burst that fills the view, one event stays, so that its order is checked.
            is_within_burst = starts == 1;
            const uint32_t passed = is_within_burst ? VIEW - 1 : memory_.starts[1];
            leave_over({from, passed});
            __syncwarp();
            return passed;
        }
        const uint32_t bursts = min(starts - 1, WARP), own = min(lane(), bursts - 1);
        const uint32_t begin = memory_.starts[own], size = memory_.starts[own + 1] - begin;
        const uint32_t first = memory_.ticks[begin];
        uint32_t keys[LONGEST_CLUSTER];
#pragma unroll
        for (uint32_t i = 0; i < LONGEST_CLUSTER; i++)
            keys[i] = i == 0 || i < size ? memory_.keys[begin + i] - (first << 16) : NO_KEY;
        sort_six(keys);
        const bool waits =
            lane() < bursts && !take(keys, size, first, memory_.ticks[begin + size - 1]);
        const uint32_t all_waiting = __ballot_sync(ALL_LANES, waits);
        if (waits)
            memory_.waiting[waiting_ + among_lower_lanes(all_waiting)] = {from + begin, size};
        waiting_ += __popc(all_waiting);
        const uint32_t passed = memory_.starts[bursts];
        __syncwarp();
        return passed;
    }

    /* These sorted keys, from tick `first` to `last`, have no link to their stream's other events.
     * Judges them if they are a cluster for certain, and says whether they are. */
    __device__ __forceinline__ bool take(const uint32_t (&keys)[LONGEST_CLUSTER], uint32_t size,
                                         uint32_t first, uint32_t last) const {
        const uint32_t gap = batch_.rule.linking.max_gap;
        const int32_t lowest = keys[0] >> 24;
        bool is_cluster = (size <= LONGEST_CLUSTER) & (first >= first_safe_) &
                          (last < safe_until_) & (lowest >= lowest_safe_) &
                          (lowest + int32_t(size) - 1 <= highest_safe_);
        gem_cluster cluster = gem_cluster_at(first_channel_ + lowest);
#pragma unroll
        for (uint32_t i = 0; i < LONGEST_CLUSTER; i++) {
            // The next channel is 256 further, give or take the ticks between the two.
            if (i > 0)
                is_cluster &=
                    (i >= size) | ((keys[i] >> 16) - (keys[i - 1] >> 16) - 256 + gap <= 2 * gap);
            gem_cluster_add(&cluster, cluster.channel + i, 1, keys[i] & 0xFFFF);
        }
        cluster.size = cluster.fired_channels = size;
        cluster.time = start_ + first;
        cluster.span = last - first;
        if (is_cluster)
            count(cluster);
        return is_cluster;
    }

    __device__ __forceinline__ void count(const gem_cluster &cluster) const {
        if (!slice_)
            return tiling_.outcomes.judge(batch_, cluster, row_, memory_.tally);
        uint32_t bin;
        const gem_counter outcome = axes_.judge(batch_.rule.cuts, cluster, bin);
        if (outcome == GEM_ACCEPTED)
            count_in(slice_ + bin, 1);
        atomicAdd(&memory_.tally[outcome], 1);
    }

    /* Takes a waiting burst in each lane. */
    __device__ __forceinline__ void split_waiting() {
        const uint32_t count = min(waiting_, WARP);
        waiting_ -= count;
        Burst burst = memory_.waiting[waiting_ + min(lane(), count - 1)];
        const bool is_long = burst.size > LONGEST_BURST;
        for (uint32_t lanes = __ballot_sync(ALL_LANES, is_long && lane() < count); lanes;
             lanes &= lanes - 1)
            leave_over(memory_.waiting[waiting_ + __ffs(lanes) - 1]);
        burst.size = is_long || lane() >= count ? 0 : burst.size;
        uint32_t origin, left = 0; // a bit for each key that is left over
        for (uint32_t begin = 0, ends = sort_burst(burst, origin); __any_sync(ALL_LANES, ends);
             ends &= ends - 1)
            if (const uint32_t end = __ffs(ends)) {
                left |= take_piece(begin, end - begin, origin) ? 0 : (1 << end) - (1 << begin);
                begin = end;
            }
        const uint32_t up_to_own = warp_prefix_sum(__popc(left));
        for (uint32_t place = next_leftover_ + up_to_own; left; left &= left - 1) {
            const uint32_t key = memory_.sorted[__ffs(left) - 1][lane()];
            put_leftover(--place, {start_ + origin + uint8_t(key >> 16), key >> 24, key & 0xFFFF});
        }
        next_leftover_ += __shfl_sync(ALL_LANES, up_to_own, WARP - 1);
        __syncwarp();
    }

    /* Gives the burst's first tick, and returns a bit for each sorted key that ends a piece. */
    __device__ __forceinline__ uint32_t sort_burst(Burst burst, uint32_t &origin) const {
        uint32_t keys[LONGEST_BURST], ends = 0;
#pragma unroll
        for (uint32_t i = 0; i < LONGEST_BURST; i++) {
            keys[i] = NO_KEY;
            if (i == 0 || i < burst.size) {
                const RecordWords record(batch_.records, burst.record + i % GRAIN);
                const gem_event event = record.decode(record.load(i / GRAIN * GEM_NARROW_BYTES), 0);
                origin = i ? origin : uint32_t(event.time - start_);
                keys[i] = key_of(event, uint32_t(event.time - start_) - origin);
            }
        }
        sort_items(keys);
#pragma unroll
        for (uint32_t i = 0; i < LONGEST_BURST; i++) {
            memory_.sorted[i][lane()] = keys[i];
            if (i > 0 && (keys[i] >> 24) - (keys[i - 1] >> 24) > 1)
                ends |= 1 << (i - 1);
        }
        const uint32_t beyond = 1 << burst.size;
        return (ends & (beyond - 1)) | beyond / 2;
    }

    __device__ __forceinline__ bool take_piece(uint32_t begin, uint32_t size,
                                               uint32_t origin) const {
        uint32_t keys[LONGEST_CLUSTER], first = UINT8_MAX, last = 0;
#pragma unroll
        for (uint32_t i = 0; i < LONGEST_CLUSTER; i++) {
            keys[i] = i == 0 || i < size ? memory_.sorted[begin + i][lane()] : NO_KEY;
            first = min(first, keys[i] >> 16 & 0xFF);
            last = i < size ? max(last, keys[i] >> 16 & 0xFF) : last;
        }
        return take(keys, size, origin + first, origin + last);
    }

    /* By the whole warp. */
    __device__ void leave_over(Burst burst) {
#pragma unroll 1
        for (uint32_t i = lane(); i < burst.size; i += WARP)
            put_leftover(next_leftover_ + i,
                         read_record<GEM_NARROW>(batch_.records, burst.record + i, 0));
        next_leftover_ += burst.size;
    }

    /* As one store of 16 bytes. */
    __device__ void put_leftover(uint32_t place, const gem_event &on_card) const {
        reinterpret_cast<uint4 *>(tiling_.pool)[place] = {
            uint32_t(on_card.time), uint32_t(on_card.time >> 32), first_channel_ + on_card.channel,
            on_card.charge};
    }

    __device__ static uint32_t among_lower_lanes(uint32_t lanes) {
        return __popc(lanes & ~(ALL_LANES << lane()));
    }

    const Batch &batch_;
    const Tiling &tiling_;
    const SliceAxes &axes_;
    Memory &memory_;

    uint64_t start_;
    uint32_t span_, first_safe_, safe_until_; // ticks from start_
    uint32_t *slice_;                         // the one that holds all of the tile, or null
    uint32_t row_, next_leftover_, waiting_ = 0;
    int32_t first_channel_, highest_seen_ = INT32_MIN / 2; // the second in the earlier streams
    int32_t lowest_safe_, highest_safe_;                   // on the card,
    uint32_t highest_channel_;                             // like this, which is the lane's own
};

static __global__ void __launch_bounds__(SKIMMERS *WARP, 10)
    skim_tiles(const __grid_constant__ Batch batch, const __grid_constant__ Tiling tiling,
               const __grid_constant__ SliceAxes axes) {
    __shared__ Skimmer::Memory memories[SKIMMERS];
    const uint32_t warp = warp_number(), tile = blockIdx.x * SKIMMERS + warp;
    if (tile < tiling.tiles)
        Skimmer(batch, tiling, axes, memories[warp]).skim(tile);
}

} // namespace gem

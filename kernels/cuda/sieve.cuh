/* The local rule for one tile in shared memory. The events may be in any order, so streams are
 * never merged. Each event enters a hash table under its place and a stretch of time, and looks
 * there for the events that it is linked to. It looks only forwards, in the order of the places, so
 * taking one of those as its parent makes a tree of nearly every cluster, with no atomics.
 * Union-find joins the few trees that belong together, and a thread measures and judges each
 * cluster.
 *
 * The clusters that may go on beyond the tile are left over, for a later and wider tile. */
#pragma once

#include "kernels/cuda/hardware.cuh"
#include "kernels/cuda/tiling.cuh"

extern "C" {
#include "core/members.h"
}

namespace gem {

constexpr uint32_t SIEVE_THREADS = 384;

struct SieveMemory {
    gem_member members[SIEVE_EVENTS + 1];
    /* Of a root, `first` begins the chain of its cluster. Atomics take both halves at once. */
    union Node {
        struct {
            uint16_t parent, first;
        };
        uint32_t both;
    };
    alignas(uint4) Node nodes[SIEVE_EVENTS];
    uint32_t tally[GEM_COMMON_COUNTERS];
    uint32_t tangled, clusters, left_over;
    uint16_t tangles[192]; // the first of the events whose links are not all made yet
    /* Each begins a chain of members. Later, they list the roots. */
    static constexpr uint32_t SLOTS = 2 * SIEVE_EVENTS;
    alignas(uint4) uint32_t slots[SLOTS];
};

/* An event as a sieve takes it: its time counts from the start of the tile. */
struct TileEvent {
    uint32_t tick, channel, charge;
};

/* The instance for GEM_XY serves any number of planes. */
template <gem_readout_layout LAYOUT> class Sieve {
    static_assert(SIEVE_THREADS >= GEM_MAX_STREAMS, "a thread looks after each stream");

  public:
    __device__ Sieve(const Batch &batch, const Tiling &tiling)
        : batch_(batch), tiling_(tiling),
          memory_(*shared_at<SieveMemory>(0)), readout_{batch.rule.readout.channel_gap, LAYOUT,
                                                        batch.rule.readout.columns},
          x_bits_(gem_member_x_bits(&readout_)) {}

    /* The tile's events lie from tick `first` to `last`, at most SIEVE_TICKS later. `load` gives
     * event i of `count`, to a whole warp at a time. Returns how many were left over. The whole
     * block calls this, with a barrier between calls. */
    template <typename Load>
    __device__ __forceinline__ uint32_t sift(uint32_t count, uint64_t first, uint64_t last,
                                             const gem_surroundings &around, Load load,
                                             gem_event *leftovers) {
        start_ = first;
        count_ = count;
        turns_ = (count + SIEVE_THREADS - 1 - warp_number() * WARP) / SIEVE_THREADS;
        choose_stretches(uint32_t(last - first));
        clear();
        each_event([&](uint32_t i, uint32_t) { enter(i, load(min(i, count - 1))); });
        Links links[TURNS];
        each_event([&](uint32_t i, uint32_t turn) { links[turn] = find_links(i); });
        each_event([&](uint32_t i, uint32_t) {
            climb_to_root(i);
            __syncwarp(); // or the lanes would go on apart
        });
        join_trees(links);
        list_clusters();
        const uint64_t row = tiling_.outcomes.row_at(batch_.rule, first);
        for (uint32_t c = threadIdx.x; c - lane() < memory_.clusters; c += SIEVE_THREADS) {
            if (c < memory_.clusters)
                judge(memory_.nodes[memory_.slots[c]].first, around, row, leftovers);
            __syncwarp();
        }
        __syncthreads();
        tiling_.outcomes.add_tally(row, memory_.tally, threadIdx.x);
        return memory_.left_over;
    }

  private:
    static constexpr uint32_t TURNS = (SIEVE_EVENTS - 1) / SIEVE_THREADS + 1;
    static constexpr uint32_t AHEAD = LAYOUT == GEM_SQUARE ? 4 : LAYOUT == GEM_HEXAGONAL ? 3 : 1;
    static constexpr uint32_t CELLS = AHEAD == 1 ? 2 : 5; // its own, and those ahead
    /* The hash table's chains end in a member that lies nowhere, and is its own next. */
    static constexpr uint32_t END = SIEVE_EVENTS, FAR_OFF = 3 << 29;
    /* How far a slot is from that of the row before, and of the stretch before. */
    static constexpr uint32_t DOWN = 67, LATER = 1531;

    /* Each warp takes all its lanes through the same turns, which spares it the branches. So the
     * events are made up to whole warps with members that lie far off the detector. */
    template <typename Work> __device__ __forceinline__ void each_turn(Work work) const {
#pragma unroll
        for (uint32_t turn = 0; turn < TURNS && turn < turns_; turn++)
            work(turn * SIEVE_THREADS + threadIdx.x, turn);
    }

    template <typename Work> __device__ __forceinline__ void each_event(Work work) const {
        each_turn(work);
        __syncthreads();
    }

    __device__ void clear() const {
#pragma unroll
        for (uint32_t done = 0; done < SieveMemory::SLOTS / 4; done += SIEVE_THREADS)
            reinterpret_cast<uint4 *>(
                memory_.slots)[(done + threadIdx.x) % (SieveMemory::SLOTS / 4)] = {END, END, END,
                                                                                   END};
        if (threadIdx.x < GEM_COMMON_COUNTERS)
            memory_.tally[threadIdx.x] = 0;
        if (threadIdx.x == 0) {
            memory_.members[END] = {0, UINT32_MAX, 0, END};
            memory_.tangled = memory_.clusters = memory_.left_over = 0;
        }
        __syncthreads();
    }

    /* A stretch is much longer than max_gap, so that most events look in only one; and if it can
     * be, so short that a channel seldom fires twice in it. */
    __device__ void choose_stretches(uint32_t span) {
        span_ = span;
        gap_ = min(batch_.rule.linking.max_gap, span);
        const int32_t of_gap = 32 - __clz(gap_);
        const int32_t of_rate = __clz(count_) + 29 - __clz(span) - __clz(batch_.rule.axes.channels);
        shift_ = min(min(max(of_rate, of_gap + 4), of_gap + 8), 31);
    }

    /* Places fall into cells of channel_gap a side, so that neighbours are in adjacent cells. */
    __device__ uint32_t cell_of(gem_place at) const {
        const uint32_t side = readout_.channel_gap;
        return side == 1 ? at.x + DOWN * at.y
                         : at.x / side + DOWN * (LAYOUT == GEM_XY ? at.y : at.y / side);
    }

    __device__ uint32_t &slot(uint32_t cell, uint32_t stretch) const {
        return memory_.slots[(cell + LATER * stretch) % SieveMemory::SLOTS];
    }

    /* A form of gem_readout_place with no division. */
    __device__ gem_place place_of(uint32_t channel) const {
        if (LAYOUT == GEM_ROW)
            return {channel, 0};
        const uint32_t y = __umulhi(channel, tiling_.per_column), // at most 1 too low
            x = channel - y * readout_.columns;
        return x < readout_.columns ? gem_place{x, y} : gem_place{x - readout_.columns, y + 1};
    }

    __device__ void enter(uint32_t i, TileEvent event) const {
        const gem_place at = place_of(event.channel);
        const uint32_t tick = min(event.tick, span_); // less only in disorder
        const bool exists = i < count_;
        const uint32_t next = exists ? atomicExch(&slot(cell_of(at), tick >> shift_), i) : END;
        memory_.members[i] = {tick, exists ? gem_member_pack(at, x_bits_) : FAR_OFF,
                              uint16_t(event.charge), uint16_t(next)};
    }

    /* Left to itself, the compiler would convert numbers of 16 bits back and forth. */
    __device__ uint32_t next_of(uint32_t i) const {
        return opaque(uint32_t(memory_.members[i].next));
    }

    /* The ticks at which an event's neighbours lie. */
    struct Reach {
        uint32_t first, ticks;

        __device__ bool holds(uint32_t tick) const {
            return tick - first <= ticks;
        }
    };

    __device__ Reach reach_of(uint32_t tick) const {
        const uint32_t back = min(gap_, tick);
        return {tick - back, back + min(gap_, span_ - tick)};
    }

    /* A find is the sum of HIT + j over the members j that a search found. */
    static constexpr uint32_t HIT = SIEVE_EVENTS, SEVERAL = ~(2 * HIT - 1);

    /* What an event found at each adjacent place ahead of it. One that has other links too, as
     * where a channel fires twice, is tangled. */
    struct Links {
        uint32_t pairs[(AHEAD + 1) / 2];
        static constexpr uint32_t TANGLED = 1 << 15;

        __device__ uint32_t operator[](uint32_t n) const {
            return pairs[n / 2] >> 16 * (n % 2);
        }
    };

    /* Searches chains for events at these places. They go in step, so that their loads overlap. */
    template <uint32_t COUNT>
    __device__ __forceinline__ void search_chains(uint32_t (&chains)[COUNT],
                                                  const uint32_t (&places)[COUNT], Reach reach,
                                                  uint32_t (&finds)[COUNT]) const {
#pragma unroll 1
        for (uint32_t ended = 0; ended != END;) {
            ended = END;
#pragma unroll
            for (uint32_t n = 0; n < COUNT; n++) {
                const uint32_t j = chains[n];
                const gem_member &other = memory_.members[j];
                finds[n] += (other.place == places[n]) & reach.holds(other.tick) ? HIT + j : 0;
                ended &= chains[n] = next_of(j);
            }
        }
    }

    __device__ Links find_links(uint32_t i) const {
        const uint32_t tick = memory_.members[i].tick, place = memory_.members[i].place;
        const gem_place at = gem_member_unpack(place, x_bits_);
        const Reach reach = reach_of(tick);
        const uint32_t left = LAYOUT == GEM_HEXAGONAL ? 1 - at.y % 2 : 1;
        uint32_t chains[AHEAD], places[AHEAD], finds[AHEAD] = {};
#pragma unroll
        for (uint32_t n = 0; n < AHEAD; n++) {
            const uint32_t down = n > 0, across = down ? n - 1 - left : 1;
            chains[n] = slot(at.x + across + DOWN * (at.y + down), tick >> shift_);
            places[n] = place + (down << x_bits_) + across;
        }
        search_chains(chains, places, reach, finds);
        uint32_t repeats = 0;
#pragma unroll 1
        for (uint32_t j = next_of(i); j != END; j = next_of(j))
            repeats |= (memory_.members[j].place == place) & reach.holds(memory_.members[j].tick);
        Links links = {};
        uint32_t highest = 0;
#pragma unroll
        for (uint32_t n = 0; n < AHEAD; n++) {
            links.pairs[n / 2] += finds[n] << 16 * (n % 2);
            highest = max(highest, finds[n]);
        }
        const bool is_tangled = repeats | (highest & SEVERAL) | (readout_.channel_gap - 1) |
                                (reach.first ^ (reach.first + reach.ticks)) >> shift_;
        links.pairs[0] |= is_tangled ? Links::TANGLED : 0;
        memory_.nodes[i].both = i << 16 | (highest - HIT < HIT ? highest - HIT : i);
        return links;
    }

    __device__ uint32_t parent_of(uint32_t i) const {
        return opaque(uint32_t(static_cast<volatile uint16_t &>(memory_.nodes[i].parent)));
    }

    /* Other threads climb the same paths meanwhile, which only makes the steps longer. */
    __device__ uint32_t climb_to_root(uint32_t i) const {
        uint32_t parent = parent_of(i);
        for (uint32_t above; (above = parent_of(parent)) != parent; parent = above)
            static_cast<volatile uint16_t &>(memory_.nodes[i].parent) = uint16_t(above);
        return parent;
    }

    /* Hangs the higher root under the lower, unless another thread has just moved it. */
    __device__ void unite(uint32_t a, uint32_t b) const {
        while ((a = climb_to_root(a)) != (b = climb_to_root(b))) {
            const uint32_t higher = max(a, b);
            const uint32_t as_root = higher << 16 | higher;
            if (atomicCAS(&memory_.nodes[higher].both, as_root, higher << 16 | min(a, b)) ==
                as_root)
                return;
        }
    }

    /* The first member of the chain from j on that is linked to this event. */
    __device__ uint32_t next_linked(gem_place at, Reach reach, uint32_t j) const {
#pragma unroll 1
        while (j != END &&
               !(reach.holds(memory_.members[j].tick) &
                 gem_readout_are_neighbours(&readout_, at,
                                            gem_member_unpack(memory_.members[j].place, x_bits_))))
            j = next_of(j);
        return j;
    }

    /* Makes all of an event's links into one of its CELLS, for any input. Each pair is found by one
     * of its events: in its own cell, number 0, an event looks at those that entered before it, and
     * at the stretch before. */
    __device__ void untangle(uint32_t i, uint32_t n) const {
        const gem_member own = memory_.members[i];
        const gem_place at = gem_member_unpack(own.place, x_bits_);
        const Reach reach = reach_of(own.tick);
        const uint32_t cell = cell_of(at) + (n < 2 ? n : DOWN + n - 3);
        const uint32_t last = (n ? reach.first + reach.ticks : own.tick) >> shift_;
#pragma unroll 1
        for (uint32_t stretch = reach.first >> shift_; stretch <= last; stretch++)
            for (uint32_t j = !n && stretch == last ? own.next : slot(cell, stretch);
                 (j = next_linked(at, reach, j)) != END; j = next_of(j))
                unite(i, j);
    }

    /* Whether all of an event's links lie in its tree. On a row, its one link is its parent. */
    __device__ bool is_settled(uint32_t i, Links links) const {
        uint32_t differences = links.pairs[0] & Links::TANGLED;
        if constexpr (AHEAD > 1) {
            const uint32_t root = memory_.nodes[i].parent;
#pragma unroll
            for (uint32_t n = 0; n < AHEAD; n++)
                if (links[n] & HIT)
                    differences |= opaque(uint32_t(memory_.nodes[links[n] % HIT].parent)) ^ root;
        }
        return !differences;
    }

    /* The whole block shares the work of the few events that are not settled, since it would have
     * to wait for them anyway. If they are many, each thread keeps its own. */
    __device__ __forceinline__ void join_trees(const Links (&links)[TURNS]) const {
        constexpr uint32_t ROOM = GEM_COUNT(memory_.tangles);
        uint32_t kept = 0; // a bit for each turn
        each_event([&](uint32_t i, uint32_t turn) {
            if (is_settled(i, links[turn]))
                return;
            if (const uint32_t place = atomicAdd(&memory_.tangled, 1); place < ROOM)
                memory_.tangles[place] = uint16_t(i);
            else
                kept |= 1 << turn;
        });
        const uint32_t tasks = CELLS * min(memory_.tangled, ROOM);
        for (uint32_t task = threadIdx.x; task - lane() < tasks; task += SIEVE_THREADS) {
            if (task < tasks)
                untangle(memory_.tangles[task / CELLS], task % CELLS);
            __syncwarp();
        }
        for (; __any_sync(ALL_LANES, kept); kept &= kept - 1)
#pragma unroll 1
            for (uint32_t n = 0; n < CELLS; n++) {
                if (kept)
                    untangle((__ffs(kept) - 1) * SIEVE_THREADS + threadIdx.x, n);
                __syncwarp();
            }
        __syncthreads();
    }

    /* The chains of the hash table give way to one for each cluster, which ends at its root. */
    __device__ __forceinline__ void list_clusters() const {
        uint32_t roots = 0; // a bit for each turn
        each_turn([&](uint32_t i, uint32_t turn) {
            const uint32_t root = climb_to_root(i);
            __syncwarp();
            roots |= (root == i && i < count_) << turn;
            memory_.members[i].next =
                uint16_t(root == i ? GEM_NO_MEMBER
                                   : atomicExch(&memory_.nodes[root].both, i << 16 | root) >> 16);
        });
        const uint32_t up_to_own = warp_prefix_sum(__popc(roots));
        uint32_t end = lane() == WARP - 1 ? atomicAdd(&memory_.clusters, up_to_own) : 0;
        end = __shfl_sync(ALL_LANES, end, WARP - 1) + up_to_own;
#pragma unroll
        for (uint32_t turn = 0; turn < TURNS; turn++)
            if (roots >> turn & 1)
                memory_.slots[--end] = turn * SIEVE_THREADS + threadIdx.x;
        __syncthreads();
    }

    __device__ gem_event event_of(const gem_member &member) const {
        const gem_place at = gem_member_unpack(member.place, x_bits_);
        return {start_ + member.tick, at.y * readout_.columns + at.x, member.charge};
    }

    __device__ bool touches_border(uint32_t first) const {
        bool touches = false;
        for (uint32_t i = first; tiling_.is_border && i != GEM_NO_MEMBER;
             i = memory_.members[i].next)
            touches |= tiling_.is_border[event_of(memory_.members[i]).channel];
        return touches;
    }

    __device__ void judge(uint32_t first, const gem_surroundings &around, uint64_t tallied_row,
                          gem_event *leftovers) const {
        const gem_rule &rule = batch_.rule;
        gem_cluster cluster =
            gem_members_measure(memory_.members, first, &readout_, rule.cuts.max_size);
        cluster.time += start_;
        if (gem_linking_reaches_out(&rule.linking, &around, cluster.time,
                                    cluster.time + cluster.span) ||
            touches_border(first)) {
            gem_event *to = leftovers + atomicAdd(&memory_.left_over, cluster.size);
            for (uint32_t i = first; i != GEM_NO_MEMBER; i = memory_.members[i].next)
                *to++ = event_of(memory_.members[i]);
        } else if constexpr (LAYOUT != GEM_XY) {
            tiling_.outcomes.judge(batch_, cluster, tallied_row, memory_.tally);
        } else if (const gem_counter cut = gem_cuts_apply(&rule.cuts, &cluster);
                   cut != GEM_ACCEPTED) {
            tiling_.outcomes.count(batch_, cluster, cut, tallied_row, memory_.tally);
        } else {
            tiling_.strips.add(gem_strip_cluster_of(&rule, &cluster));
        }
    }

    const Batch &batch_;
    const Tiling &tiling_;
    SieveMemory &memory_;
    const gem_readout readout_;
    const uint32_t x_bits_;
    uint64_t start_;
    uint32_t count_, turns_, span_, gap_, shift_;
};

} // namespace gem

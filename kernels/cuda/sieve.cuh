/* The local rule for one tile in shared memory. The events may be in any order, so streams are
 * never merged. Each event enters a hash table under its place and a stretch of time, and looks
 * there for the events that it is linked to. Union-find makes clusters of those links, and a thread
 * measures and judges each cluster.
 *
 * The clusters that may go on beyond the tile are left over, for a later and wider tile. */
#pragma once

#include "kernels/cuda/batch.cuh"

extern "C" {
#include "core/members.h"
}

namespace gem {

constexpr uint32_t SIEVE_THREADS = 384, SIEVE_EVENTS = 2048;
constexpr uint64_t SIEVE_TICKS = UINT32_MAX; // a tile's ticks count from its start in 32 bits

/* Where outcomes are counted: in a row for each slice of the window, or all in one. */
struct Outcomes {
    unsigned long long (*rows)[GEM_COUNTERS];
    bool by_slice;
};

struct SieveMemory {
    static constexpr uint32_t SLOTS = 2 * SIEVE_EVENTS;
    gem_member members[SIEVE_EVENTS];
    uint32_t parents[SIEVE_EVENTS];
    union {
        uint32_t slots[SLOTS]; // each begins a chain of members
        struct {
            uint32_t firsts[SIEVE_EVENTS]; // by root: the start of its cluster's chain
            uint16_t roots[SIEVE_EVENTS];
        };
    };
    uint32_t tally[GEM_COUNTERS];
    uint32_t clusters, left_over;
};

/* It is more than a kernel may declare, so the launch gives it. */
__device__ inline SieveMemory &sieve_memory() {
    extern __shared__ uint4 given[];
    return *reinterpret_cast<SieveMemory *>(given);
}

template <gem_readout_layout LAYOUT> class Sieve {
    static_assert(SIEVE_THREADS >= GEM_MAX_STREAMS, "a thread looks after each stream");

  public:
    __device__ Sieve(const Batch &batch, const Outcomes &outcomes, SieveMemory &memory)
        : batch_(batch), outcomes_(outcomes),
          memory_(memory), readout_{batch.rule.readout.channel_gap, LAYOUT,
                                    batch.rule.readout.columns},
          x_bits_(gem_member_x_bits(&readout_)) {}

    /* The tile's events lie from tick `first` to `last`, at most SIEVE_TICKS later. `load` gives
     * event i of `count`. Returns how many were left over. The whole block calls this. */
    template <typename Load>
    __device__ uint32_t sift(uint32_t count, uint64_t first, uint64_t last,
                             const gem_surroundings &around, Load load, gem_event *leftovers) {
        start_ = first;
        count_ = count;
        choose_stretches(uint32_t(last - first));
        for (uint32_t slot = threadIdx.x; slot < SieveMemory::SLOTS; slot += SIEVE_THREADS)
            memory_.slots[slot] = GEM_NO_MEMBER;
        if (threadIdx.x < GEM_COUNTERS)
            memory_.tally[threadIdx.x] = memory_.clusters = memory_.left_over = 0;
        __syncthreads();
#pragma unroll 2
        for (uint32_t i = threadIdx.x; i < count; i += SIEVE_THREADS)
            enter(i, load(i));
        __syncthreads();
        for (uint32_t i = threadIdx.x; i - threadIdx.x % 32 < count; i += SIEVE_THREADS)
            link(i);
        __syncthreads();
        list_clusters();
        const uint64_t slice =
            outcomes_.by_slice ? gem_axes_nearest_slice(&batch_.rule.axes, first) : 0;
        for (uint32_t c = threadIdx.x; c - threadIdx.x % 32 < memory_.clusters;
             c += SIEVE_THREADS) {
            if (c < memory_.clusters)
                judge(memory_.firsts[memory_.roots[c]], around, slice, leftovers);
            __syncwarp();
        }
        __syncthreads();
        if (threadIdx.x < GEM_COUNTERS && memory_.tally[threadIdx.x])
            atomicAdd(&outcomes_.rows[slice][threadIdx.x], memory_.tally[threadIdx.x]);
        const uint32_t left_over = memory_.left_over;
        __syncthreads();
        return left_over;
    }

  private:
    /* A stretch is much longer than max_gap, so that most events look in only one; and short enough
     * that a channel seldom fires twice in it. */
    __device__ void choose_stretches(uint32_t span) {
        span_ = span;
        gap_ = min(batch_.rule.linking.max_gap, span);
        const uint32_t parts = LAYOUT == GEM_ROW ? 256 : 4;
        const uint64_t length = max(8 * (uint64_t(gap_) + 1), uint64_t(span / parts));
        shift_ = min(64 - __clzll(length - 1), 31);
    }

    /* Places fall into cells of channel_gap a side, so that neighbours are in adjacent cells. */
    __device__ uint32_t hash(gem_place at) const {
        const uint32_t side = readout_.channel_gap;
        return side == 1 ? at.x + DOWN * at.y : at.x / side + DOWN * (at.y / side);
    }

    __device__ uint32_t &slot(uint32_t cell, uint32_t stretch) const {
        return memory_.slots[(cell + LATER * stretch) % SieveMemory::SLOTS];
    }

    __device__ void enter(uint32_t i, gem_event event) const {
        const gem_place at = gem_readout_place(&readout_, event.channel);
        const uint32_t tick = min(uint32_t(event.time - start_), span_); // less only in disorder
        const uint32_t next = atomicExch(&slot(hash(at), tick >> shift_), i);
        memory_.members[i] = {tick, gem_member_pack(at, x_bits_), uint16_t(event.charge),
                              uint16_t(next)};
        memory_.parents[i] = i;
    }

    /* Once all links are made. Other threads shorten the same paths meanwhile. */
    __device__ uint32_t root_of(uint32_t i) const {
        volatile uint32_t *parents = memory_.parents;
        for (uint32_t parent = parents[i]; parent != i;) {
            const uint32_t above = parents[parent];
            parents[i] = above;
            i = parent;
            parent = above;
        }
        return i;
    }

    /* Hangs the higher event under the lower. If it had a parent, that is united with the lower in
     * its place. Returns whether the pair is done. */
    __device__ bool try_to_unite(uint32_t &a, uint32_t &b) const {
        const uint32_t higher = max(a, b);
        b = min(a, b);
        a = atomicMin(&memory_.parents[higher], b);
        return a == higher || a == b;
    }

    /* Up to five indices in a register. Each lane works through its own, so that a warp takes as
     * many steps as its busiest lane, and not as many as the busiest for each neighbour. */
    struct Stack {
        static constexpr uint32_t BITS = 12;
        uint64_t bits = 0;

        __device__ bool is_full() const {
            return bits >> 4 * BITS;
        }
        __device__ void push(bool wanted, uint32_t index) {
            bits = wanted ? bits << BITS | (index + SIEVE_EVENTS) : bits;
        }
        __device__ uint32_t pop() {
            const uint32_t top = uint32_t(bits) % (1 << BITS);
            bits >>= BITS;
            return top ? top - SIEVE_EVENTS : GEM_NO_MEMBER;
        }
    };

    /* The box of ticks and places around an event, in which its neighbours lie. */
    struct Reach {
        gem_place at;
        uint32_t first_tick, ticks;
    };

    /* Notes a link to member j, if there is one, and the rest of its chain. With no branch. */
    __device__ void visit(const Reach &reach, uint32_t j, Stack &links, Stack &chains) const {
        const bool exists = j != GEM_NO_MEMBER;
        const gem_member &other = memory_.members[exists ? j : 0];
        const gem_place at = gem_member_unpack(other.place, x_bits_);
        const uint32_t gap = readout_.channel_gap, next = other.next;
        bool is_linked = exists & (other.tick - reach.first_tick <= reach.ticks) &
                         (at.x - reach.at.x + gap <= 2 * gap);
        if constexpr (LAYOUT == GEM_SQUARE)
            is_linked &= at.y - reach.at.y + gap <= 2 * gap;
        if constexpr (LAYOUT == GEM_HEXAGONAL)
            is_linked &= gem_readout_are_neighbours(&readout_, reach.at, at);
        links.push(is_linked, j);
        chains.push(exists & (next != GEM_NO_MEMBER), next);
    }

    /* The loops here and below end by a vote. Left to itself, a warp that has diverged in one does
     * not come together again, and takes four times as long. */
    __device__ void unite_all(uint32_t i, Stack &links) const {
        for (uint32_t a = i, b = links.pop(); __any_sync(~0u, b != GEM_NO_MEMBER);)
            if (b != GEM_NO_MEMBER && try_to_unite(a, b)) {
                a = b; // of the same cluster as i, and nearer to its root
                b = links.pop();
            }
    }

    /* Each pair is found by one of its events, so half of the cells around are enough. */
    __device__ void link_in(uint32_t i, const Reach &reach, uint32_t cell, uint32_t stretch,
                            uint32_t own_chain, bool is_active) const {
        constexpr uint32_t steps[] = {1, DOWN - 1, DOWN, DOWN + 1};
        Stack links, chains;
        visit(reach, is_active ? own_chain : GEM_NO_MEMBER, links, chains);
#pragma unroll
        for (uint32_t n = 0; n < (LAYOUT == GEM_ROW ? 1 : 4); n++)
            visit(reach, is_active ? slot(cell + steps[n], stretch) : GEM_NO_MEMBER, links, chains);
        for (;;) {
            while (__any_sync(~0u, chains.bits != 0 && !links.is_full()))
                visit(reach, links.is_full() ? GEM_NO_MEMBER : chains.pop(), links, chains);
            unite_all(i, links);
            if (!__any_sync(~0u, chains.bits != 0))
                return;
        }
    }

    /* In its own cell, an event looks at those that entered before it, and at the stretch before.
     * The whole warp calls this. */
    __device__ void link(uint32_t i) const {
        const bool exists = i < count_;
        const gem_member own = memory_.members[exists ? i : 0];
        const uint32_t first = own.tick - min(gap_, own.tick),
                       last = own.tick + min(gap_, span_ - own.tick);
        const Reach reach = {gem_member_unpack(own.place, x_bits_), first, last - first};
        const uint32_t cell = hash(reach.at), stretch = own.tick >> shift_;
        link_in(i, reach, cell, stretch, own.next, exists);
        const uint32_t other = first >> shift_ < stretch ? stretch - 1 : last >> shift_;
        if (__any_sync(~0u, exists && other != stretch))
            link_in(i, reach, cell, other, other < stretch ? slot(cell, other) : GEM_NO_MEMBER,
                    exists && other != stretch);
    }

    /* The chains of the hash table give way to one for each cluster. */
    __device__ void list_clusters() const {
        for (uint32_t i = threadIdx.x; i < count_; i += SIEVE_THREADS)
            memory_.firsts[i] = GEM_NO_MEMBER;
        __syncthreads();
        for (uint32_t i = threadIdx.x; i - threadIdx.x % 32 < count_; i += SIEVE_THREADS) {
            const uint32_t root = i < count_ ? root_of(i) : 0;
            __syncwarp();
            if (i < count_)
                memory_.members[i].next = uint16_t(atomicExch(&memory_.firsts[root], i));
            if (root == i)
                memory_.roots[atomicAdd(&memory_.clusters, 1)] = uint16_t(i);
            __syncwarp();
        }
        __syncthreads();
    }

    __device__ void judge(uint32_t first, const gem_surroundings &around, uint64_t tile_slice,
                          gem_event *leftovers) const {
        const gem_rule &rule = batch_.rule;
        gem_cluster cluster =
            gem_members_measure(memory_.members, first, &readout_, rule.cuts.max_size);
        cluster.time += start_;
        if (gem_linking_reaches_out(&rule.linking, &around, cluster.time,
                                    cluster.time + cluster.span)) {
            gem_event *to = leftovers + atomicAdd(&memory_.left_over, cluster.size);
            for (uint32_t i = first; i != GEM_NO_MEMBER; i = memory_.members[i].next) {
                const gem_member member = memory_.members[i];
                const gem_place at = gem_member_unpack(member.place, x_bits_);
                *to++ = {start_ + member.tick, at.y * readout_.columns + at.x, member.charge};
            }
            return;
        }
        const gem_counter outcome = judge_and_bin(batch_, cluster);
        const uint64_t slice =
            outcomes_.by_slice
                ? gem_axes_nearest_slice(&rule.axes, gem_rule_counting_time(&rule, &cluster))
                : 0;
        if (slice == tile_slice)
            atomicAdd(&memory_.tally[outcome], 1);
        else
            atomicAdd(&outcomes_.rows[slice][outcome], 1);
    }

    static constexpr uint32_t DOWN = 67,
                              LATER = 1531; // how far a slot is from the last row's, and stretch's

    const Batch &batch_;
    const Outcomes &outcomes_;
    SieveMemory &memory_;
    const gem_readout readout_;
    const uint32_t x_bits_;
    uint64_t start_;
    uint32_t count_, span_, gap_, shift_;
};

} // namespace gem

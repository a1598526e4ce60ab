/* The scout is a warp that goes one tile ahead of the workers and writes its chart, so that they
 * never wait for the chains of loads that a search takes. */
#pragma once

#include "kernels/cuda/chart.cuh"
#include "kernels/cuda/scratch.cuh"

namespace gem {

/* How many events an edge may be moved to leave a pack whole. Where that has just failed, it is
 * likely to fail again, so the reach is shorter. */
constexpr uint32_t REACH = 384, REACH_IN_LONG_PACK = 16;

/* What lies at the ends of the block's segment. */
struct Ends {
    Sides first, last;
    uint32_t events; // about as many lie between them
};

/* The section that has the block's segment. */
struct Section {
    const Sections &all;
    uint32_t number = 0, own, segments; // `own` is the block's place among the segments

    __device__ explicit Section(const Sections &sections) : all(sections) {
        for (uint32_t step = 0x40000000 >> __clz(2 * all.count - 1); step; step /= 2)
            if (number + step < all.count && all.first_segment[number + step] <= blockIdx.x)
                number += step;
        own = blockIdx.x - all.first_segment[number];
        segments = all.first_segment[number + 1] - all.first_segment[number];
    }

    __device__ void bound(const Batch &batch, Edge begin, Edge end) const {
        if (has_stream(batch)) {
            const uint32_t s = lane(), at = number * batch.streams + s;
            begin[s] = all.edges ? __ldg(all.edges + at) : batch.begin[s];
            end[s] = all.edges ? __ldg(all.edges + at + batch.streams) : batch.end[s];
        }
        __syncwarp();
    }
};

/* The scout's way through the segment. */
struct Walk {
    static constexpr uint32_t EDGES = 4;
    Edge cursor, end, edge, spare;

    __device__ Walk(uint32_t *edges, uint32_t streams)
        : cursor(edges), end(edges + streams), edge(edges + 2 * streams),
          spare(edges + 3 * streams) {}
};

/* A warp finds where one of a section's segments starts. The section has `events` between `low` and
 * `high`. Both blocks that meet there do the same search, and so agree even on unsorted input. */
template <gem_record RECORD>
__device__ __forceinline__ Sides find_segment_edge(const Batch &batch, uint32_t segment,
                                                   uint32_t segments, uint32_t events, Edge low,
                                                   Edge high, Edge edge) {
    const uint32_t rank = uint32_t(uint64_t(events) * segment / segments);
    const uint32_t tolerance = max(events / segments / 8, LEAST_SEGMENT * 3 / 8);
    static_assert(REACH < LEAST_SEGMENT / 4, "or a segment could be left with no events");
    edge_near_rank<RECORD>(batch, rank, tolerance, low, high, edge);
    Sides sides = look_around<RECORD>(batch, edge);
    close_edge<RECORD>(batch, batch.begin, REACH, low, edge, sides);
    return sides;
}

template <gem_record RECORD, typename Key> class Scout {
    using S = Shape<Key>;
    static constexpr uint32_t TARGET_THREADS = S::WORKERS * 31 / 32; // the rate fluctuates

  public:
    __device__ Scout(const Batch &batch, Walk walk, const Ends &ends)
        : batch_(batch), walk_(walk), at_end_(ends.last), sides_(ends.first) {
        const bool reversed = has_stream(batch) && walk.end[lane()] < walk.cursor[lane()];
        disorder_ = __any_sync(ALL_LANES, reversed) || sides_.shows_disorder();
        left_ = events_between(batch, walk.cursor, walk.end);
        const float duration = float(at_end_.previous - sides_.next) + 1;
        aim(duration * __fdividef(TARGET_THREADS, float(left_) / ITEMS + batch.streams) * 1.001f);
    }

    __device__ bool saw_disorder() const {
        return disorder_;
    }

    /* Charts the next tile. A chart with no events ends the walk. */
    __device__ __forceinline__ void chart_tile(Chart &chart) {
        if (lane() == 0)
            chart.events = 0;
        if (!left_ || disorder_)
            return;
        const Sides from = sides_;
        disorder_ = !choose_edge();
        if (disorder_)
            return;
        if (lane() == 0) {
            chart.start = from.next;
            chart.last = sides_.previous;
            chart.begins_open = from.is_open;
            chart.ends_open = sides_.is_open;
        }
        take_runs(chart);
    }

  private:
    __device__ void aim(float ticks) {
        ticks_ = min(Key(fminf(fmaxf(ticks + 1, 1), float(S::TICKS))),
                     S::TICKS - 1); // a float rounds up
    }

    __device__ uint32_t own_first() const {
        return has_stream(batch_) ? walk_.cursor[lane()] : 0;
    }

    __device__ uint32_t threads_to_edge() const {
        const uint32_t threads =
            threads_for(own_first(), own_events(batch_, walk_.cursor, walk_.edge));
        __syncwarp(); // before the edge moves again
        return warp_sum(threads);
    }

    /* Events on one tick have no order, so if there are too many for a tile, the edge may divide
     * them anywhere. */
    __device__ void drop_excess() {
        if (lane() == 0)
            for (uint32_t s = 0, room = S::WORKERS; s < batch_.streams; s++) {
                const uint32_t first = walk_.cursor[s];
                walk_.edge[s] = first + min(walk_.edge[s] - first, room ? room * ITEMS - GRAIN : 0);
                room -= threads_for(first, walk_.edge[s] - first);
            }
        __syncwarp();
    }

    /* Sets walk.edge to ticks_ after the cursor, or as many fewer as it takes to fit a tile, and
     * then moves it back to the start of a pack. Returns false on disorder. */
    __device__ __forceinline__ bool choose_edge() {
        const uint64_t start = sides_.next;
        uint32_t threads;
        for (float caution = 0.98f;; caution = 0.5f) {
            const uint64_t last = start + min(uint64_t(ticks_ - 1), ~start);
            if (last >= at_end_.previous)
                copy_edge(batch_, walk_.end, walk_.edge);
            else
                edge_at_time<RECORD>(batch_, last, MOST_STREAMS, walk_.cursor, walk_.end,
                                     2 * S::PLACES / batch_.streams, walk_.edge);
            threads = threads_to_edge();
            if (threads <= S::WORKERS || ticks_ == 1)
                break;
            aim(float(ticks_) * caution * __fdividef(TARGET_THREADS, threads) - 1);
        }
        if (threads > S::WORKERS)
            drop_excess();
        // Going only part of the way to the estimate damps its noise.
        aim(float(ticks_) * 0.25f * (3 + __fdividef(TARGET_THREADS, threads)));

        const uint32_t events = events_between(batch_, walk_.cursor, walk_.edge);
        const uint32_t reach = min(sides_.is_open ? REACH_IN_LONG_PACK : REACH, events / 2);
        sides_ = events == left_ ? at_end_ : look_around<RECORD>(batch_, walk_.edge);
        if (!events || sides_.shows_disorder())
            return false;
        if (events < left_)
            close_edge<RECORD>(batch_, walk_.cursor, reach, walk_.spare, walk_.edge, sides_);
        return !sides_.shows_disorder() && sides_.previous - start <= uint64_t(S::TICKS - 1);
    }

    /* Lists the runs up to walk.edge, and moves the cursor there. */
    __device__ __forceinline__ void take_runs(Chart &chart) {
        const uint32_t first = own_first(), events = own_events(batch_, walk_.cursor, walk_.edge);
        const uint32_t own = threads_for(first, events) << 16 | events; // the sums have both too
        const uint32_t present = __ballot_sync(ALL_LANES, events), runs = __popc(present);
        const uint32_t before = warp_prefix_sum(own) - own, totals = warp_sum(own);
        if (events) {
            const uint32_t begin = (before >> 16) * ITEMS + first % GRAIN;
            chart.run[__popc(present & ~(ALL_LANES << lane()))] = {
                first,
                uint16_t(batch_.first_channel[lane()]),
                uint16_t(before >> 16),
                uint16_t(own >> 16),
                uint16_t(begin),
                uint16_t(begin + events),
                uint16_t(before)};
            walk_.cursor[lane()] = first + events;
        }
        if (lane() == 0) {
            chart.runs = runs;
            chart.events = chart.run[runs].events_before = uint16_t(totals);
        }
        left_ -= uint16_t(totals);
        __syncwarp();
    }

    const Batch &batch_;
    const Walk walk_;
    const Sides &at_end_;
    Sides sides_; // at the cursor
    Key ticks_;
    uint32_t left_;
    bool disorder_;
};

} // namespace gem

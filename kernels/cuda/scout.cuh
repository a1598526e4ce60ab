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
};

/* The scout's way through the segment. */
struct Walk {
    static constexpr uint32_t EDGES = 4;
    Edge cursor, end, edge, spare;

    __device__ Walk(uint32_t *edges, uint32_t streams)
        : cursor(edges), end(edges + streams), edge(edges + 2 * streams),
          spare(edges + 3 * streams) {}
};

/* A warp finds where segment number `segment` starts. Both blocks that meet there do the same
 * search, and so agree even on unsorted input. */
template <gem_record RECORD>
__device__ __forceinline__ Sides find_segment_edge(const Batch &batch, uint32_t segment, Edge low,
                                                   Edge high, Edge edge) {
    const uint32_t rank = uint32_t(uint64_t(batch.events) * segment / gridDim.x);
    const uint32_t tolerance = max(batch.events / gridDim.x / 8, LEAST_SEGMENT * 3 / 8);
    static_assert(REACH < LEAST_SEGMENT / 4, "or a segment could be left with no events");
    edge_near_rank<RECORD>(batch, rank, tolerance, low, high, edge);
    Sides sides = look_around<RECORD>(batch, edge);
    close_edge<RECORD>(batch, batch.begin, REACH, low, edge, sides);
    return sides;
}

template <gem_record RECORD, typename Key> class Scout {
    using S = Shape<Key>;
    static constexpr uint32_t TARGET_THREADS = S::WORKERS * 15 / 16; // the rate fluctuates

  public:
    __device__ Scout(const Batch &batch, Walk walk, const Ends &ends)
        : batch_(batch), walk_(walk), at_end_(ends.last), sides_(ends.first) {
        bool reversed = false;
        for (uint32_t s = lane(); s < batch.streams; s += WARP)
            reversed |= walk.end[s] < walk.cursor[s];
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
        ticks_ = min(Key(fminf(ticks + 1, float(S::TICKS))), S::TICKS - 1); // a float rounds up
    }

    __device__ uint32_t threads_to_edge() const {
        uint32_t threads = 0;
        for (uint32_t s = lane(); s < batch_.streams; s += WARP)
            threads += threads_for(walk_.cursor[s], walk_.edge[s] - walk_.cursor[s]);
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
        for (;; ticks_ /= 2) {
            const uint64_t last = start + min(uint64_t(ticks_ - 1), ~start);
            if (last >= at_end_.previous)
                copy_edge(batch_, walk_.end, walk_.edge);
            else
                edge_at_time<RECORD>(batch_, last, GEM_MAX_STREAMS, walk_.cursor, walk_.end,
                                     2 * S::PLACES / batch_.streams, walk_.edge);
            threads = threads_to_edge();
            if (threads <= S::WORKERS || ticks_ == 1)
                break;
        }
        if (threads > S::WORKERS)
            drop_excess();
        // Meeting the estimate halfway damps its noise.
        aim(float(ticks_) * 0.5f * (1 + __fdividef(TARGET_THREADS, threads)));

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
        uint32_t runs = 0, totals = 0; // threads << 16 | events
        for (uint32_t s = lane(); s - lane() < batch_.streams; s += WARP) {
            const uint32_t first = s < batch_.streams ? walk_.cursor[s] : 0;
            const uint32_t events = s < batch_.streams ? walk_.edge[s] - first : 0;
            const uint32_t own = threads_for(first, events) << 16 | events;
            const uint32_t present = __ballot_sync(ALL_LANES, events);
            const uint32_t sums = warp_prefix_sum(own);
            if (events) {
                const uint32_t before = totals + sums - own,
                               begin = (before >> 16) * ITEMS + first % GRAIN;
                chart.run[runs + __popc(present & ~(ALL_LANES << lane()))] = {
                    first,
                    uint16_t(batch_.first_channel[s]),
                    uint16_t(before >> 16),
                    uint16_t(own >> 16),
                    uint16_t(begin),
                    uint16_t(begin + events),
                    uint16_t(before)};
                walk_.cursor[s] = first + events;
            }
            runs += __popc(present);
            totals += __shfl_sync(ALL_LANES, sums, WARP - 1);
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

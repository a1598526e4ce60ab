/* Where events are so far apart that the ticks of a key would span only a few of them, a scalar
 * merge makes the tile. It shortens each gap in time to the least that the rule cannot tell from
 * the true one. So the later stages run unchanged, except that they look up an event's slice by its
 * slot. */
#ifndef GEM_KERNELS_CPU_SQUEEZE_H
#define GEM_KERNELS_CPU_SQUEEZE_H

#include "kernels/cpu/decode.h"
#include "kernels/cpu/tournament.h"

/* A stretch of time within one slice, or off the axis. */
typedef struct stretch {
    uint64_t last_time;
    int64_t slice; /* counted from the tile's first, or -1 */
} stretch;

static stretch stretch_at(const gem_rule *rule, uint64_t first_slice, uint64_t time) {
    if (time < rule->axes.time_start)
        return (stretch){rule->axes.time_start - 1, -1};
    const uint64_t elapsed = time - rule->axes.time_start, slice = elapsed / rule->axes.time_width;
    if (slice >= rule->axes.time_bins)
        return (stretch){UINT64_MAX, -1};
    const uint64_t rest = rule->axes.time_width - 1 - elapsed % rule->axes.time_width;
    return (stretch){time + GEM_MIN(rest, UINT64_MAX - time), (int64_t)(slice - first_slice)};
}

/* Takes events until the slots, the ticks or the numbers for bins run out; the rule's slices must
 * fit a lane. Returns false if time goes backwards. */
static bool squeeze_tile(tile *t, const gem_rule *rule, const gem_streams *streams) {
    const uint64_t max_gap = rule->linking.max_gap, slice_bins = gem_axes_slice_bins(&rule->axes);
    const uint64_t longest =
        GEM_MIN(GEM_MIN(max_gap, rule->cuts.max_span + UINT64_C(1)), TILE_TICKS);
    const uint64_t first_slice = gem_axes_nearest_slice(&rule->axes, t->start);
    const int64_t most_slices = (int64_t)GEM_MIN(INT32_MAX / slice_bins, TILE_TICKS);
    tournament tree;
    uint64_t winner = start_tournament(&tree, streams, t->start);
    memset(t->end.before, 0, streams->count * sizeof *t->end.before);

    int32_t *keys = t->run_space[0] + STEP, events = 0;
    uint64_t previous = t->start, tick = 0;
    stretch now = stretch_at(rule, first_slice, previous);
    int64_t last_slice = now.slice;
    for (; winner >> STREAM_BITS < OUT_OF_REACH; events++) {
        const uint64_t time = tree.start + (winner >> STREAM_BITS), gap = time - previous;
        if (time < previous)
            return false;
        tick += GEM_MIN(gap, longest) + (gap > max_gap);
        if (events == TILE_EVENTS || tick >= TILE_TICKS)
            break;
        if (time > now.last_time) {
            now = stretch_at(rule, first_slice, time);
            if (now.slice >= most_slices)
                break;
            last_slice = GEM_MAX(last_slice, now.slice);
        }
        const size_t s = winner % GEM_MAX_STREAMS, index = t->end.before[s]++;
        const gem_span *span = &streams->span[s];
        const gem_event event = gem_span_event(span, index);
        winner = replace_winner(&tree, s, entry_of(&tree, span, s, index + 2));
        keys[events] = (int32_t)tick << SLOT_BITS | events;
        t->slot_readings[events] = (int32_t)(event.channel << 16 | event.charge);
        t->slot_times[events] = previous = time;
        t->slot_slices[events] = (int32_t)now.slice;
    }
    fence_run(t->run_space[0], (run){STEP, events});
    t->keys = keys;
    t->events = events;
    t->max_gap = (int32_t)longest;
    t->squeezed = true;
    t->axis = (tile_axis){0, 1, (int32_t)last_slice + 1, first_slice * slice_bins};
    /* An earlier time wraps round, and seems far off. */
    return none_left_before(t, streams, previous);
}

#endif

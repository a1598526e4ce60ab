/* A plug-in for the host, with the pack rule of docs/rule.md. It merges the streams into one array,
 * and then sorts each pack by channel and judges its clusters. */
#include <gemsxr_plugin.h>
#include <stdlib.h>

typedef gem_plugin_event event;
enum { MERGE, JUDGE }; /* the phases */

static void merge(const gem_plugin_work *work, event *merged) {
    uint64_t taken[256] = {0};
    for (event *next = merged; next < merged + work->events; next++) {
        uint64_t *earliest = NULL;
        for (size_t s = 0; s < work->stream_count; s++) {
            if (taken[s] == work->streams[s].events)
                continue;
            const event head = gem_plugin_read(&work->streams[s], taken[s]);
            if (!earliest || head.time < next->time) {
                earliest = &taken[s];
                *next = head;
            }
        }
        if (earliest)
            ++*earliest;
    }
}

/* The cluster's events are in the order of their channels. */
static gem_counter judge(const gem_plugin_settings *s, const event *cluster, uint64_t size,
                         uint32_t *bins) {
    if (size < s->min_size || size > s->max_size)
        return GEM_REJECTED_SIZE;
    uint64_t first = UINT64_MAX, last = 0, charge = 0, moment = 0, channels = 0;
    uint64_t on_channel = 0, peak = 0, dip = 0, valley = 0; /* dip: the least since the peak */
    for (const event *e = cluster; e < cluster + size; e++) {
        first = e->time < first ? e->time : first;
        last = e->time > last ? e->time : last;
        charge += e->charge;
        moment += (uint64_t)e->charge * e->channel;
        on_channel += e->charge;
        if (e + 1 < cluster + size && e[1].channel == e->channel)
            continue;
        const uint64_t rim = on_channel < peak ? on_channel : peak;
        valley = rim > dip + valley ? rim - dip : valley;
        dip = on_channel >= peak || on_channel < dip ? on_channel : dip;
        peak = on_channel > peak ? on_channel : peak;
        on_channel = 0;
        channels++;
    }
    if (channels < size && !s->allow_repeats)
        return GEM_REJECTED_REPEAT;
    if (last - first > s->max_span)
        return GEM_REJECTED_SPAN;
    if (charge == 0 || valley > s->max_valley)
        return GEM_REJECTED_SHAPE;

    /* A value below its axis wraps around, and so lies beyond it. */
    const uint64_t steps = s->subdivisions, positions = steps * s->channels;
    const uint64_t slice = (first - s->time_start) / s->time_width;
    const uint64_t position =
        steps * (2 * moment + charge) / (2 * charge) - steps * s->first_channel;
    const uint64_t level = (charge - s->charge_min) / s->charge_width;
    if (first < s->time_start || slice >= s->time_bins || position >= positions ||
        level >= s->charge_bins)
        return GEM_OUT_OF_RANGE;
    bins[(slice * positions + position) * s->charge_bins + level]++;
    return GEM_ACCEPTED;
}

static int by_channel(const void *a, const void *b) {
    return (int)((const event *)a)->channel - (int)((const event *)b)->channel;
}

/* A pack of up to `insertion` events is sorted in place, which is faster than calling qsort. */
static void sort(event *pack, uint64_t size, uint64_t insertion) {
    if (size > insertion)
        qsort(pack, size, sizeof *pack, by_channel);
    for (event *e = pack + 1; size <= insertion && e < pack + size; e++) {
        const event moving = *e;
        event *place = e;
        for (; place > pack && place[-1].channel > moving.channel; place--)
            *place = place[-1];
        *place = moving;
    }
}

static const char *run(const gem_plugin_work *work, void *merged) {
    const gem_plugin_settings *s = work->settings;
    merge(work, merged);
    work->begin_phase(work, JUDGE);
    for (event *next = merged, *const end = next + work->events; next < end;) {
        event *pack_end = next + 1;
        while (pack_end < end && pack_end->time - pack_end[-1].time <= s->max_gap)
            pack_end++;
        work->counters[GEM_PACKS]++;
        sort(next, (uint64_t)(pack_end - next), work->axes[0]);
        for (const event *cluster = next; cluster < pack_end; cluster = next) {
            while (++next < pack_end && next->channel - next[-1].channel <= s->channel_gap)
                continue;
            work->counters[judge(s, cluster, (uint64_t)(next - cluster), work->bins)]++;
        }
    }
    return NULL;
}

static const char *allocate(const gem_plugin_work *work, void **merged) {
    *merged = calloc(work->events + 1, sizeof(event));
    return *merged ? NULL : "out of memory";
}

static const gem_plugin_axis axes[] = {{"insertion", 16, 0, 1024}, {NULL, 0, 0, 0}};
static const char *const phases[] = {"merge", "judge", NULL};

const gem_plugin gemsxr_plugin = {.version = GEM_PLUGIN_VERSION,
                                  .name = "mine",
                                  .axes = axes,
                                  .phases = phases,
                                  .open = allocate,
                                  .run = run,
                                  .close = free};

/* `staged`: the rule as plainly as C can say it, with one whole array for each stage. The tests
 * hold every other back end against it, so it measures clusters straight from their definition. */
#include <stdlib.h>

#include "base/error.h"
#include "kernels/backends.h"

typedef struct staged {
    const gem_job *job;
    gem_event *events;
    size_t *pack_starts, *cluster_starts;   /* each ends with the number of events */
    uint64_t charges[GEM_MAX_CLUSTER_SIZE]; /* q[j] of the cluster being measured */
    uint64_t highest_from[GEM_MAX_CLUSTER_SIZE + 1];
    uint32_t lines[GEM_MAX_CLUSTER_SIZE]; /* the channel, column or row of each of those */

    /* For the local rule. */
    size_t *labels;    /* an event of the same cluster, or the event itself */
    gem_event *sorted; /* by cluster */
} staged;

static int by_time(const void *left, const void *right) {
    const gem_event *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

static int by_channel(const void *left, const void *right) {
    const gem_event *a = left, *b = right;
    return (a->channel > b->channel) - (a->channel < b->channel);
}

static size_t merge(const gem_streams *streams, gem_event *events) {
    size_t count = 0;
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++)
        for (size_t i = 0; i < span->events; i++)
            events[count++] = gem_span_event(span, i);
    qsort(events, count, sizeof *events, by_time);
    return count;
}

static size_t find_packs(const gem_rule *rule, const gem_event *events, size_t count,
                         size_t *starts) {
    size_t packs = 0;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || events[i].time - events[i - 1].time > rule->linking.max_gap)
            starts[packs++] = i;
    starts[packs] = count;
    return packs;
}

static size_t find_clusters(const gem_rule *rule, gem_event *events, const size_t *pack_starts,
                            size_t packs, size_t *starts) {
    size_t clusters = 0;
    for (size_t p = 0; p < packs; p++) {
        const size_t begin = pack_starts[p], end = pack_starts[p + 1];
        qsort(events + begin, end - begin, sizeof *events, by_channel);
        for (size_t i = begin; i < end; i++)
            if (i == begin || events[i].channel - events[i - 1].channel > rule->readout.channel_gap)
                starts[clusters++] = i;
    }
    starts[clusters] = pack_starts[packs];
    return clusters;
}

static uint64_t deepest_valley(staged *self, size_t channels) {
    const uint64_t *q = self->charges;
    uint64_t *highest_from = self->highest_from, highest_to = 0, valley = 0;
    highest_from[channels] = 0;
    for (size_t j = channels; j-- > 0;)
        highest_from[j] = GEM_MAX(q[j], highest_from[j + 1]);
    for (size_t j = 0; j < channels; j++) {
        highest_to = GEM_MAX(q[j], highest_to);
        const uint64_t depth = GEM_MIN(highest_to, highest_from[j]) - q[j];
        valley = GEM_MAX(valley, depth);
    }
    return valley;
}

static gem_place place_of(const gem_readout *readout, uint32_t channel) {
    return readout->layout == GEM_ROW
               ? (gem_place){channel, 0}
               : (gem_place){channel % readout->columns, channel / readout->columns};
}

/* Sums the charge by channel, by column or by row, in rising order. Returns how many are fired. */
typedef enum projection { BY_CHANNEL, BY_COLUMN, BY_ROW } projection;

static size_t project(staged *self, const gem_readout *readout, const gem_event *events,
                      size_t size, projection kind) {
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        const gem_place at = place_of(readout, events[i].channel);
        const uint32_t line = kind == BY_CHANNEL  ? events[i].channel
                              : kind == BY_COLUMN ? at.x
                                                  : at.y;
        size_t j = count;
        while (j > 0 && self->lines[j - 1] >= line)
            j--;
        if (j == count || self->lines[j] != line) {
            memmove(self->lines + j + 1, self->lines + j, (count - j) * sizeof *self->lines);
            memmove(self->charges + j + 1, self->charges + j,
                    (count++ - j) * sizeof *self->charges);
            self->lines[j] = line;
            self->charges[j] = 0;
        }
        self->charges[j] += events[i].charge;
    }
    return count;
}

/* The events are in order of channel. Size is the first cut, so it is all that a large one needs.
 */
static gem_cluster measure(staged *self, const gem_readout *readout, const gem_event *events,
                           size_t size) {
    gem_cluster cluster = gem_cluster_at(events[0].channel);
    uint64_t earliest = UINT64_MAX, latest = 0;
    for (size_t i = 0; i < size; i++) {
        const gem_place at = place_of(readout, events[i].channel);
        const uint64_t charge = events[i].charge;
        const int shift = readout->layout != GEM_HEXAGONAL ? 0 : at.y % 2 ? 1 : -1;
        cluster.charge += events[i].charge;
        cluster.moment +=
            charge * (gem_layout_has_pads(readout->layout) ? 4 * at.x + (uint32_t)(2 + shift)
                                                           : events[i].channel - cluster.channel);
        cluster.moment_y += charge * (4 * at.y + 2);
        earliest = GEM_MIN(earliest, events[i].time);
        latest = GEM_MAX(latest, events[i].time);
    }
    cluster.size = (uint32_t)GEM_MIN(size, UINT32_MAX);
    cluster.time = earliest;
    cluster.span = latest - earliest;
    if (size > GEM_MAX_CLUSTER_SIZE)
        return cluster;
    cluster.fired_channels = (uint32_t)project(self, readout, events, size, BY_CHANNEL);
    cluster.valley = (uint32_t)deepest_valley(
        self, readout->layout == GEM_ROW ? cluster.fired_channels
                                         : project(self, readout, events, size, BY_COLUMN));
    if (readout->layout != GEM_ROW) {
        const uint64_t across_rows =
            deepest_valley(self, project(self, readout, events, size, BY_ROW));
        cluster.valley = (uint32_t)GEM_MAX(cluster.valley, across_rows);
    }
    return cluster;
}

static void count_cluster(const staged *self, const gem_batch *batch, const gem_cluster *cluster,
                          uint64_t *counters) {
    if (batch->matcher) {
        const gem_counter cut =
            gem_strips_judge(gem_matcher_list(batch->matcher), &batch->rule, cluster);
        counters[cut] += cut != GEM_ACCEPTED;
        return;
    }
    uint64_t bin;
    const gem_counter outcome = gem_rule_judge(&batch->rule, cluster, &bin);
    counters[outcome]++;
    if (outcome == GEM_ACCEPTED)
        self->job->window[bin]++;
}

static void clear_window(const gem_job *job, const gem_batch *batch) {
    memset(job->window + batch->clear_begin, 0,
           (batch->clear_end - batch->clear_begin) * sizeof *job->window);
}

static void count_packs(staged *self, const gem_batch *batch, size_t events, uint64_t *counters) {
    const gem_rule *rule = &batch->rule;
    gem_phase_begin(GEM_PHASE_RANGES);
    const size_t packs = find_packs(rule, self->events, events, self->pack_starts);
    gem_phase_end(GEM_PHASE_RANGES, self->job->times);

    gem_phase_begin(GEM_PHASE_ANALYSE);
    clear_window(self->job, batch);
    const size_t clusters =
        find_clusters(rule, self->events, self->pack_starts, packs, self->cluster_starts);
    for (size_t c = 0; c < clusters; c++) {
        const size_t begin = self->cluster_starts[c], end = self->cluster_starts[c + 1];
        const gem_cluster cluster =
            measure(self, &rule->readout, self->events + begin, end - begin);
        count_cluster(self, batch, &cluster, counters);
    }
    counters[GEM_PACKS] += packs;
    gem_phase_end(GEM_PHASE_ANALYSE, self->job->times);
}

/* ---- The local rule ---- */

static uint32_t distance(const gem_readout *readout, uint32_t one, uint32_t other) {
    const gem_place a = place_of(readout, one), b = place_of(readout, other);
    const int64_t right = (int64_t)b.x - a.x, down = llabs((int64_t)b.y - a.y);
    if (gem_layout_planes(readout->layout) && down)
        return UINT32_MAX;
    if (readout->layout != GEM_HEXAGONAL)
        return (uint32_t)GEM_MAX(llabs(right), down);
    const int64_t across = llabs(2 * right + b.y % 2 - a.y % 2);
    return (uint32_t)GEM_MAX(down, (across + down) / 2);
}

static size_t label_of(size_t *labels, size_t event) {
    while (labels[event] != event)
        event = labels[event] = labels[labels[event]];
    return event;
}

/* Tries every pair of events that are close in time. It may stop at one on the same channel, since
 * that is linked to all the earlier ones that this event would be. */
static void link_events(staged *self, const gem_rule *rule, size_t count) {
    const gem_event *events = self->events;
    for (size_t i = 0; i < count; i++) {
        self->labels[i] = i;
        for (size_t j = i; j-- > 0 && events[i].time - events[j].time <= rule->linking.max_gap;) {
            if (distance(&rule->readout, events[i].channel, events[j].channel) <=
                rule->readout.channel_gap)
                self->labels[label_of(self->labels, i)] = label_of(self->labels, j);
            if (events[j].channel == events[i].channel)
                break;
        }
    }
}

/* Leaves the events of label l from cluster_starts[l] to cluster_starts[l + 1] of `sorted`. */
static void sort_by_label(staged *self, size_t count) {
    size_t *starts = self->cluster_starts;
    memset(starts, 0, (count + 1) * sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[label_of(self->labels, i)]++;
    for (size_t label = 1; label <= count; label++)
        starts[label] += starts[label - 1];
    for (size_t i = 0; i < count; i++)
        self->sorted[--starts[label_of(self->labels, i)]] = self->events[i];
}

static gem_status count_linked(staged *self, const gem_batch *batch, size_t count,
                               uint64_t *counters) {
    const gem_rule *rule = &batch->rule;
    const size_t known = batch->leftovers->count;
    link_events(self, rule, count);
    sort_by_label(self, count);
    for (size_t label = 0; label < count; label++) {
        gem_event *events = self->sorted + self->cluster_starts[label];
        const size_t size = self->cluster_starts[label + 1] - self->cluster_starts[label];
        if (!size)
            continue;
        qsort(events, size, sizeof *events, by_channel);
        const gem_cluster cluster = measure(self, &rule->readout, events, size);
        if (gem_linking_reaches_out(&rule->linking, &batch->around, cluster.time,
                                    cluster.time + cluster.span))
            GEM_TRY(gem_events_add(batch->leftovers, events, size));
        else
            count_cluster(self, batch, &cluster, counters);
    }
    gem_events_sort(batch->leftovers, known);
    return GEM_OK;
}

static gem_status staged_add(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]) {
    staged *self = state;
    const gem_job *job = self->job;
    if (!gem_streams_are_ordered(&batch->streams))
        return gem_fail_disorder();

    gem_phase_begin(GEM_PHASE_MERGE);
    const size_t events = merge(&batch->streams, self->events);
    gem_phase_end(GEM_PHASE_MERGE, job->times);

    if (!self->labels) {
        count_packs(self, batch, events, counters);
        return GEM_OK;
    }
    gem_phase_begin(GEM_PHASE_ANALYSE);
    clear_window(job, batch);
    const gem_status status = count_linked(self, batch, events, counters);
    gem_phase_end(GEM_PHASE_ANALYSE, job->times);
    return status;
}

static gem_status staged_open(gem_job *job, void **state) {
    staged *self = *state = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    /* The arrays take three times the memory of a chunk, so the default chunk is not the whole
     * input. */
    if (!job->options.chunk)
        job->options.chunk = 64 * GEM_MIB;
    const size_t input = gem_streams_events(job->input);
    const size_t capacity = GEM_MIN(input, gem_job_chunk_events(job)) + 1;
    self->job = job;
    self->events = calloc(capacity, sizeof *self->events);
    self->pack_starts = calloc(capacity, sizeof *self->pack_starts);
    self->cluster_starts = calloc(capacity, sizeof *self->cluster_starts);
    if (job->rule.linking.kind == GEM_LOCAL_RULE &&
        (!(self->labels = calloc(capacity, sizeof *self->labels)) ||
         !(self->sorted = calloc(capacity, sizeof *self->sorted))))
        return gem_fail_memory();
    return self->events && self->pack_starts && self->cluster_starts ? GEM_OK : gem_fail_memory();
}

static void staged_close(void *state) {
    staged *self = state;
    free(self->events);
    free(self->labels);
    free(self->sorted);
    free(self->pack_starts);
    free(self->cluster_starts);
    free(self);
}

const gem_backend gem_backend_staged = {
    .name = "staged",
    .summary = "sorts, then fills one array for each stage; the reference for tests",
    .uses = GEM_USES_CHUNK,
    .runs_local = true,
    .runs_planes = true,
    .open = staged_open,
    .add = staged_add,
    .close = staged_close};

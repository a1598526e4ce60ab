/* `staged`: the rule as plainly as C can say it, with one whole array for each stage. The tests
 * hold every other back end against it, so it measures clusters straight from their definition. */
#include <stdlib.h>

#include "base/error.h"
#include "kernels/backends.h"

typedef struct staged {
    const gem_job *job;
    gem_event *events;
    size_t *pack_starts, *cluster_starts; /* each ends with the number of events */
    uint64_t charges[GEM_MAX_CHANNELS];   /* q[j] of the cluster being measured */
    uint64_t highest_from[GEM_MAX_CHANNELS + 1];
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

static gem_cluster measure(staged *self, const gem_event *events, size_t size) {
    gem_cluster cluster = gem_cluster_at(events[0].channel);
    uint64_t earliest = UINT64_MAX, latest = 0;
    for (size_t i = 0; i < size; i++) {
        if (i == 0 || events[i].channel != events[i - 1].channel)
            self->charges[cluster.fired_channels++] = 0;
        self->charges[cluster.fired_channels - 1] += events[i].charge;
        cluster.charge += events[i].charge;
        cluster.moment += (uint64_t)events[i].charge * (events[i].channel - cluster.channel);
        earliest = GEM_MIN(earliest, events[i].time);
        latest = GEM_MAX(latest, events[i].time);
    }
    cluster.size = (uint32_t)GEM_MIN(size, UINT32_MAX);
    cluster.time = earliest;
    cluster.span = latest - earliest;
    cluster.valley = (uint32_t)deepest_valley(self, cluster.fired_channels);
    return cluster;
}

static void count_clusters(staged *self, const gem_rule *rule, size_t clusters,
                           uint64_t *counters) {
    for (size_t c = 0; c < clusters; c++) {
        const size_t begin = self->cluster_starts[c], end = self->cluster_starts[c + 1];
        const gem_cluster cluster = measure(self, self->events + begin, end - begin);
        uint64_t bin;
        const gem_counter outcome = gem_rule_judge(rule, &cluster, &bin);
        counters[outcome]++;
        if (outcome == GEM_ACCEPTED)
            self->job->window[bin]++;
    }
}

static gem_status staged_add(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]) {
    staged *self = state;
    const gem_job *job = self->job;
    if (!gem_streams_are_ordered(&batch->streams))
        return gem_fail_disorder();

    gem_phase_begin(GEM_PHASE_MERGE);
    const size_t events = merge(&batch->streams, self->events);
    gem_phase_end(GEM_PHASE_MERGE, job->times);

    gem_phase_begin(GEM_PHASE_RANGES);
    const size_t packs = find_packs(&batch->rule, self->events, events, self->pack_starts);
    gem_phase_end(GEM_PHASE_RANGES, job->times);

    gem_phase_begin(GEM_PHASE_ANALYSE);
    const size_t clusters =
        find_clusters(&batch->rule, self->events, self->pack_starts, packs, self->cluster_starts);
    memset(job->window + batch->clear_begin, 0,
           (batch->clear_end - batch->clear_begin) * sizeof *job->window);
    count_clusters(self, &batch->rule, clusters, counters);
    counters[GEM_PACKS] += packs;
    gem_phase_end(GEM_PHASE_ANALYSE, job->times);
    return GEM_OK;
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
    return self->events && self->pack_starts && self->cluster_starts ? GEM_OK : gem_fail_memory();
}

static void staged_close(void *state) {
    staged *self = state;
    free(self->events);
    free(self->pack_starts);
    free(self->cluster_starts);
    free(self);
}

const gem_backend gem_backend_staged = {
    .name = "staged",
    .summary = "sorts, then fills one array for each stage; the reference for tests",
    .uses = GEM_USES_CHUNK,
    .open = staged_open,
    .add = staged_add,
    .close = staged_close};

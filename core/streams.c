#include "core/streams.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/pool.h"
#include "base/system.h"

void gem_span_release(const gem_streams *streams, const gem_span *part) {
    if (!streams->is_large_mapping || !part->events)
        return;
    const size_t into_page = (uintptr_t)part->records % (size_t)sysconf(_SC_PAGESIZE);
    /* If this fails, the pages only stay for longer. */
    madvise((void *)(part->records - into_page), into_page + gem_span_bytes(part), MADV_DONTNEED);
}

void gem_streams_release(const gem_streams *streams) {
    for (size_t s = 0; s < streams->count; s++)
        gem_span_release(streams, &streams->span[s]);
}

size_t gem_span_find_disorder(const gem_span *span) {
    for (size_t i = 1; i < span->events; i++)
        if (gem_span_time(span, i) < gem_span_time(span, i - 1))
            return i;
    return 0;
}

/* A pass over one stream, a part for each task. */
typedef struct survey {
    gem_span span;
    size_t parts;
    uint64_t *occupancy;
    const bool *masked;
    uint32_t limits[GEM_MAX_THREADS];
} survey;

static gem_span part_of(const survey *self, size_t part) {
    const size_t begin = self->span.events * part / self->parts;
    const size_t end = self->span.events * (part + 1) / self->parts;
    return gem_span_like(&self->span, gem_span_at(&self->span, begin), end - begin);
}

static void run_survey(survey *self, const gem_streams *streams, size_t stream, gem_task *task) {
    for (gem_span rest = streams->span[stream]; rest.events;) {
        self->span = gem_span_take(&rest, GEM_STRIDE_EVENTS);
        self->parts =
            self->span.events > GEM_MIB ? GEM_MIN(gem_host_threads(), GEM_MAX_THREADS) : 1;
        gem_pool_run(self->parts, self->parts, task, self);
        gem_span_release(streams, &self->span);
    }
}

static gem_status count_channels(void *context, size_t index, unsigned worker) {
    const survey *self = context;
    const gem_span part = part_of(self, index);
    const uint32_t channels = gem_record_channels(part.record);
    uint32_t events[channels]; /* a stride has fewer than 2^32 */
    (void)worker;
    memset(events, 0, sizeof events);
    for (size_t i = 0; i < part.events; i++)
        events[gem_span_event(&part, i).channel - part.first_channel]++;
    for (uint32_t channel = 0; channel < channels; channel++)
        if (events[channel])
            __atomic_fetch_add(&self->occupancy[channel], events[channel], __ATOMIC_RELAXED);
    return GEM_OK;
}

void gem_stream_occupancy(const gem_streams *streams, size_t stream, uint64_t *events) {
    memset(events, 0, gem_record_channels(streams->span[stream].record) * sizeof *events);
    run_survey(&(survey){.occupancy = events}, streams, stream, count_channels);
}

static gem_status find_limit(void *context, size_t index, unsigned worker) {
    survey *self = context;
    const gem_span part = part_of(self, index);
    uint32_t limit = self->limits[worker];
    for (size_t i = 0; i < part.events; i++) {
        const uint32_t channel = gem_span_event(&part, i).channel;
        if (channel >= limit && !(self->masked && self->masked[channel]))
            limit = channel + 1;
    }
    self->limits[worker] = limit;
    return GEM_OK;
}

uint32_t gem_stream_channel_limit(const gem_streams *streams, size_t stream, const bool *masked) {
    survey self = {.masked = masked};
    uint32_t limit = 0;
    run_survey(&self, streams, stream, find_limit);
    for (size_t worker = 0; worker < GEM_COUNT(self.limits); worker++)
        limit = GEM_MAX(limit, self.limits[worker]);
    return limit;
}

typedef struct gathering {
    const gem_streams *streams;
    size_t bytes, parts;
    uint8_t *to;
} gathering;

static gem_status gather_part(void *context, size_t part, unsigned worker) {
    const gathering *self = context;
    const size_t begin = self->bytes * part / self->parts;
    const size_t end = self->bytes * (part + 1) / self->parts;
    size_t at = 0;
    (void)worker;
    for (const gem_span *span = self->streams->span; at < end; span++) {
        const size_t next = at + gem_span_bytes(span);
        const size_t from = GEM_MAX(at, begin), until = GEM_MIN(next, end);
        if (from < until)
            memcpy(self->to + from, span->records + (from - at), until - from);
        at = next;
    }
    return GEM_OK;
}

void gem_streams_gather(const gem_streams *streams, unsigned threads, uint8_t *to) {
    const size_t bytes = gem_streams_bytes(streams);
    const size_t parts = GEM_MIN(threads, bytes / (32 * GEM_KIB) + 1);
    gem_pool_run(threads, parts, gather_part, &(gathering){streams, bytes, parts, to});
}

size_t gem_streams_events(const gem_streams *streams) {
    size_t events = 0;
    for (size_t s = 0; s < streams->count; s++)
        events += streams->span[s].events;
    return events;
}

size_t gem_streams_bytes(const gem_streams *streams) {
    return gem_streams_events(streams) * gem_record_bytes(gem_streams_record(streams));
}

bool gem_streams_are_ordered(const gem_streams *streams) {
    for (size_t s = 0; s < streams->count; s++)
        if (gem_span_find_disorder(&streams->span[s]))
            return false;
    return true;
}

uint64_t gem_streams_earliest(const gem_streams *streams) {
    uint64_t earliest = UINT64_MAX;
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++)
        if (span->events)
            earliest = GEM_MIN(earliest, gem_span_time(span, 0));
    return earliest;
}

uint64_t gem_streams_latest(const gem_streams *streams) {
    uint64_t latest = 0;
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++)
        if (span->events)
            latest = GEM_MAX(latest, gem_span_time(span, span->events - 1));
    return latest;
}

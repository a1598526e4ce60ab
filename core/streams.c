#include "core/streams.h"

#include <sys/mman.h>
#include <unistd.h>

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

static unsigned threads_for(const gem_span *part) {
    return part->events > GEM_MIB ? gem_host_threads() : 1;
}

void gem_stream_occupancy(const gem_streams *streams, size_t stream, uint64_t *events) {
    const uint32_t channels = gem_record_channels(streams->span[stream].record);
    memset(events, 0, channels * sizeof *events);
    for (gem_span rest = streams->span[stream]; rest.events;) {
        const gem_span part = gem_span_take(&rest, GEM_STRIDE_EVENTS);
#pragma omp parallel for reduction(+ : events[:channels]) num_threads(threads_for(&part))
        for (size_t i = 0; i < part.events; i++)
            events[gem_span_event(&part, i).channel - part.first_channel]++;
        gem_span_release(streams, &part);
    }
}

uint32_t gem_stream_channel_limit(const gem_streams *streams, size_t stream, const bool *masked) {
    uint32_t limit = 0;
    for (gem_span rest = streams->span[stream]; rest.events;) {
        const gem_span part = gem_span_take(&rest, GEM_STRIDE_EVENTS);
#pragma omp parallel for reduction(max : limit) num_threads(threads_for(&part))
        for (size_t i = 0; i < part.events; i++) {
            const uint32_t channel = gem_span_event(&part, i).channel;
            if (channel >= limit && !(masked && masked[channel]))
                limit = channel + 1;
        }
        gem_span_release(streams, &part);
    }
    return limit;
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

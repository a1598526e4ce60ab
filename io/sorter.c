/* An external merge sort. Whenever memory is full, its events are sorted and written out as a run.
 * At the end the runs are merged through a heap. */
#include "io/sorter.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "core/sort.h"

static const char scratch_name[] = "the scratch file for sorting";

struct gem_sorter {
    const char *folder;
    gem_tagged_event *events, *spare;
    size_t count, capacity;
    int scratch;
    size_t spilled; /* in runs of `capacity`, but for the last */
};

/* In small pages, getting the memory would take longer than sorting in it. */
static gem_tagged_event *allocate_events(size_t count) {
    const size_t huge_page = 2 * GEM_MIB, bytes = count * sizeof(gem_tagged_event);
    void *events;
    if (posix_memalign(&events, huge_page, bytes) != 0)
        return NULL;
    madvise(events, bytes, MADV_HUGEPAGE); /* only a hint */
    return events;
}

gem_status gem_sorter_open(size_t memory, const char *folder, gem_sorter **sorter) {
    gem_sorter *self = *sorter = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->folder = folder;
    self->scratch = -1;
    self->capacity = GEM_MAX(memory / (2 * sizeof(gem_tagged_event)), 1024);
    self->events = allocate_events(self->capacity);
    self->spare = allocate_events(self->capacity);
    return self->events && self->spare ? GEM_OK
                                       : gem_fail(GEM_FAILED, "out of memory; lower --memory");
}

/* Hits mostly arrive nearly in order, and moving each back to its place is then quickest. If they
 * have far to go, the radix sort takes over. */
static void sort_held(gem_sorter *self) {
    enum { MOVES_AN_EVENT = 24, SPARE_MOVES = 1 << 16 };
    gem_tagged_event *events = self->events;
    for (size_t i = 1, moves = 0; i < self->count; i++) {
        const gem_tagged_event event = events[i];
        size_t place = i;
        for (; place && events[place - 1].time > event.time; place--)
            events[place] = events[place - 1];
        events[place] = event;
        moves += i - place;
        if (moves > MOVES_AN_EVENT * i + SPARE_MOVES) {
            gem_sort_by_time(&self->events, &self->spare, self->count);
            return;
        }
    }
}

static gem_status spill(gem_sorter *self) {
    if (self->scratch < 0)
        GEM_TRY(gem_scratch_open(self->folder, &self->scratch));
    sort_held(self);
    GEM_TRY(gem_write_at(self->scratch, scratch_name, self->events,
                         self->count * sizeof(gem_tagged_event),
                         self->spilled * sizeof(gem_tagged_event)));
    self->spilled += self->count;
    self->count = 0;
    return GEM_OK;
}

gem_status gem_sorter_add(gem_sorter *sorter, gem_event event) {
    if (sorter->count == sorter->capacity)
        GEM_TRY(spill(sorter));
    sorter->events[sorter->count++] = gem_tagged(event, 0);
    return GEM_OK;
}

typedef struct run {
    const gem_tagged_event *next, *end;
} run;

/* Earlier runs lie lower in the file, which keeps equal times in order. */
static bool comes_first(run a, run b) {
    return a.next->time < b.next->time || (a.next->time == b.next->time && a.next < b.next);
}

static void sift(run *heap, size_t count, size_t hole, run moved) {
    for (size_t child = 2 * hole + 1; child < count; child = 2 * hole + 1) {
        child += child + 1 < count && comes_first(heap[child + 1], heap[child]);
        if (!comes_first(heap[child], moved))
            break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = moved;
}

static gem_status merge(const gem_tagged_event *events, size_t total, size_t run_length,
                        gem_event_handler *handle, void *context) {
    size_t count = (total + run_length - 1) / run_length;
    run *heap = reallocarray(NULL, count + 1, sizeof *heap);
    if (!heap)
        return gem_fail_memory();
    for (size_t i = count; i-- > 0;)
        sift(heap, count, i,
             (run){events + i * run_length, events + GEM_MIN((i + 1) * run_length, total)});
    gem_status status = GEM_OK;
    while (count && status == GEM_OK) {
        run first = heap[0];
        status = handle(context, gem_untagged(*first.next++));
        if (first.next == first.end)
            first = heap[--count];
        sift(heap, count, 0, first);
    }
    free(heap);
    return status;
}

gem_status gem_sorter_drain(gem_sorter *sorter, gem_event_handler *handle, void *context) {
    if (!sorter->spilled) {
        sort_held(sorter);
        for (size_t i = 0; i < sorter->count; i++)
            GEM_TRY(handle(context, gem_untagged(sorter->events[i])));
        return GEM_OK;
    }
    gem_mapping runs;
    GEM_TRY(spill(sorter));
    GEM_TRY(gem_map_descriptor(sorter->scratch, scratch_name, &runs));
    const gem_status status = merge((const gem_tagged_event *)runs.bytes, sorter->spilled,
                                    sorter->capacity, handle, context);
    gem_unmap(&runs);
    return status;
}

void gem_sorter_close(gem_sorter *sorter) {
    if (!sorter)
        return;
    if (sorter->scratch >= 0)
        close(sorter->scratch);
    free(sorter->events);
    free(sorter->spare);
    free(sorter);
}

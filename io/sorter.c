/* An external merge sort. Whenever memory is full, its events are sorted and written out as a run.
 * At the end the runs are merged through a heap. */
#include "io/sorter.h"

#include <stdlib.h>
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

gem_status gem_sorter_open(size_t memory, const char *folder, gem_sorter **sorter) {
    gem_sorter *self = *sorter = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->folder = folder;
    self->scratch = -1;
    self->capacity = GEM_MAX(memory / (2 * sizeof(gem_tagged_event)), 1024);
    self->events = calloc(self->capacity, sizeof(gem_tagged_event));
    self->spare = calloc(self->capacity, sizeof(gem_tagged_event));
    return self->events && self->spare ? GEM_OK
                                       : gem_fail(GEM_FAILED, "out of memory; lower --memory");
}

static gem_status spill(gem_sorter *self) {
    if (self->scratch < 0)
        GEM_TRY(gem_scratch_open(self->folder, &self->scratch));
    gem_sort_by_time(&self->events, &self->spare, self->count);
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
        gem_sort_by_time(&sorter->events, &sorter->spare, sorter->count);
        return merge(sorter->events, sorter->count, sorter->capacity, handle, context);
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

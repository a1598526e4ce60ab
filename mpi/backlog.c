#include "mpi/backlog.h"

#include "base/array.h"
#include "base/error.h"

gem_status gem_backlog_add(gem_backlog *backlog, gem_counts counts) {
    gem_counts *heap =
        gem_array_with_room(backlog->of, backlog->count, &backlog->room, sizeof *heap);
    if (!heap)
        return gem_fail_memory();
    backlog->of = heap;
    size_t hole = backlog->count++;
    for (; hole && counts.slice < heap[(hole - 1) / 2].slice; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = counts;
    return GEM_OK;
}

gem_counts gem_backlog_take(gem_backlog *backlog) {
    gem_counts *heap = backlog->of;
    const gem_counts earliest = heap[0], moved = heap[--backlog->count];
    size_t hole = 0;
    for (size_t child = 1; child < backlog->count; hole = child, child = 2 * child + 1) {
        child += child + 1 < backlog->count && heap[child + 1].slice < heap[child].slice;
        if (moved.slice <= heap[child].slice)
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = moved;
    return earliest;
}

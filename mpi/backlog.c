#include "mpi/backlog.h"

#include <stdlib.h>

#include "base/error.h"

gem_status gem_backlog_add(gem_backlog *backlog, gem_counts counts) {
    if (backlog->count == backlog->room) {
        const size_t room = 2 * backlog->room + 256;
        gem_counts *grown = reallocarray(backlog->of, room, sizeof *grown);
        if (!grown)
            return gem_fail_memory();
        backlog->of = grown;
        backlog->room = room;
    }
    gem_counts *heap = backlog->of;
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

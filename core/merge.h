/* The scalar merge: takes events off the streams in time order, through a heap of their heads.
 * Its output goes backwards if and only if one of the streams does. */
#ifndef GEM_CORE_MERGE_H
#define GEM_CORE_MERGE_H

#include "core/streams.h"

typedef struct gem_merge_head {
    uint64_t time;
    gem_span *span;
} gem_merge_head;

typedef struct gem_merge {
    size_t heads; /* 0 once every stream is used up */
    gem_merge_head heap[GEM_MAX_STREAMS];
} gem_merge;

GEM_INLINE void gem_merge_sift(gem_merge *merge, size_t hole, gem_merge_head head) {
    gem_merge_head *heap = merge->heap;
    for (size_t child = 2 * hole + 1; child < merge->heads; child = 2 * hole + 1) {
        child += child + 1 < merge->heads && heap[child + 1].time < heap[child].time;
        if (head.time <= heap[child].time)
            break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = head;
}

/* The merge consumes `streams`: they always hold just what has not been taken. */
static inline void gem_merge_start(gem_merge *merge, gem_streams *streams) {
    merge->heads = 0;
    for (gem_span *span = streams->span; span < streams->span + streams->count; span++)
        if (span->events)
            merge->heap[merge->heads++] = (gem_merge_head){gem_span_time(span, 0), span};
    for (size_t i = merge->heads / 2; i-- > 0;)
        gem_merge_sift(merge, i, merge->heap[i]);
}

GEM_INLINE uint64_t gem_merge_next_time(const gem_merge *merge) {
    return merge->heap[0].time;
}

/* `record` is that of the streams. A loop that has it as a constant is a tenth faster. */
GEM_INLINE gem_event gem_merge_take_as(gem_merge *merge, gem_record record) {
    gem_span *span = merge->heap[0].span;
    const gem_event event = gem_record_read(record, span->records, span->first_channel);
    span->records += gem_record_bytes(record);
    if (--span->events)
        gem_merge_sift(merge, 0, (gem_merge_head){gem_record_time(record, span->records), span});
    else if (--merge->heads)
        gem_merge_sift(merge, 0, merge->heap[merge->heads]);
    return event;
}

GEM_INLINE gem_event gem_merge_take(gem_merge *merge) {
    return gem_merge_take_as(merge, merge->heap[0].span->record);
}

#endif

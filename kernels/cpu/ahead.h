/* Prefetching of the next tile. Decoding reads a tile's records far faster than memory delivers
 * them, and the other stages read none. So the cache lines that the next tile will need are listed,
 * and the other stages fetch a few of them in each round of their loops. */
#ifndef GEM_KERNELS_CPU_AHEAD_H
#define GEM_KERNELS_CPU_AHEAD_H

#include "kernels/cpu/tile.h"

GEM_INLINE void fetch_ahead(lookahead *ahead, size_t lines) {
    enum { INTO_LEVEL_2 = 2 };
    const size_t next = ahead->next;
    if (next >= ahead->count)
        return;
#pragma GCC unroll 8
    for (size_t i = 0; i < lines; i++) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        __builtin_prefetch((const void *)ahead->lines[next + i], 0, INTO_LEVEL_2);
    ahead->next = next + lines;
}

static void fetch_the_rest(lookahead *ahead) {
    while (ahead->next < ahead->count)
        fetch_ahead(ahead, 4);
}

/* Expects each stream to give the next tile a little more than it gives this one. */
static void list_next_tile(tile *t, const gem_streams *streams) {
    enum { MARGIN_BYTES = 6 * LINE_BYTES, MOST_LINES = AHEAD_LINES - SLACK, AT_ONCE = 4 };
    lookahead *ahead = &t->ahead;
    size_t count = 0;
    for (size_t s = 0; s < streams->count; s++) {
        const size_t bytes = t->end.before[s] * gem_record_bytes(streams->span[s].record);
        const uintptr_t begin = (uintptr_t)streams->span[s].records + bytes;
        const uintptr_t end = begin + bytes + bytes / 8 + MARGIN_BYTES;
        uintptr_t line = GEM_MAX(ahead->listed_to[s], begin);
        for (; line < end && count < MOST_LINES; count += AT_ONCE)
#pragma GCC unroll 4
            for (size_t i = 0; i < AT_ONCE; i++, line += LINE_BYTES)
                ahead->lines[count + i] = line;
        ahead->listed_to[s] = line;
    }
    ahead->next = 0;
    ahead->count = count;
}

#endif

#include "core/sort.h"

/* A radix sort, over as many digits as the times span. */
void gem_sort_by_time(gem_tagged_event **events, gem_tagged_event **spare, size_t count) {
    enum { DIGIT_BITS = 10, DIGITS = 1 << DIGIT_BITS };
    uint64_t start = UINT64_MAX, last = 0;
    for (size_t i = 0; i < count; i++) {
        start = GEM_MIN(start, (*events)[i].time);
        last = GEM_MAX(last, (*events)[i].time);
    }
    for (unsigned shift = 0; count && shift < 64 && (last - start) >> shift; shift += DIGIT_BITS) {
        gem_tagged_event *from = *events, *to = *spare;
        size_t place[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            place[((from[i].time - start) >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            place[digit] += place[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[place[((from[i].time - start) >> shift) % DIGITS]++] = from[i];
        *events = to;
        *spare = from;
    }
}

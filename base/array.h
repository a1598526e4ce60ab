/* Arrays on the heap that grow at their end. */
#ifndef GEM_BASE_ARRAY_H
#define GEM_BASE_ARRAY_H

#include <stdlib.h>

/* Gives the array with room for an item at index `count`; or NULL, and leaves it as it was. */
static inline void *gem_array_with_room(void *array, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity)
        return array;
    const size_t doubled = 2 * count + 256;
    void *grown = reallocarray(array, doubled, size);
    if (grown)
        *capacity = doubled;
    return grown;
}

#endif

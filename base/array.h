/* Arrays on the heap that grow at their end. */
#ifndef GEM_BASE_ARRAY_H
#define GEM_BASE_ARRAY_H

#include <stdlib.h>

/* Returns the array, perhaps moved, with room for an item at index `count`. If memory runs out, it
 * returns NULL and leaves the array as it was. */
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

/* Arrays on the heap that grow at their end. */
#ifndef GEM_BASE_ARRAY_H
#define GEM_BASE_ARRAY_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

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

/* Gives an array room for exactly `count` items; `address` is that of its pointer. If memory runs
 * out, it returns false and leaves the array as it was. */
static inline bool gem_array_resize(void *address, size_t count, size_t size) {
    void *array;
    memcpy(&array, address, sizeof array);
    array = reallocarray(array, count, size);
    if (array)
        memcpy(address, &array, sizeof array);
    return array;
}

#endif

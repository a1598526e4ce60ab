/* Sorting networks for the keys in a thread's registers. */
#pragma once

#include "kernels/cuda/chart.cuh"

namespace gem {

static_assert(ITEMS == 12);

template <typename Key> __device__ __forceinline__ void sort_two(Key &a, Key &b) {
    const Key low = min(a, b);
    b = max(a, b);
    a = low;
}

template <typename Key> __device__ __forceinline__ void sort_three(Key &a, Key &b, Key &c) {
    const Key low = min(min(a, b), c), high = max(max(a, b), c);
    b ^= a ^ c ^ low ^ high;
    a = low;
    c = high;
}

/* Two sorted threes, merged. */
__device__ __forceinline__ void sort_six(uint32_t (&keys)[6]) {
    sort_three(keys[0], keys[1], keys[2]);
    sort_three(keys[3], keys[4], keys[5]);
    constexpr uint8_t pairs[][2] = {{0, 3}, {1, 4}, {2, 5}, {2, 3}, {1, 2}, {3, 4}};
#pragma unroll
    for (uint32_t i = 0; i < GEM_COUNT(pairs); i++)
        sort_two(keys[pairs[i][0]], keys[pairs[i][1]]);
}

/* 39 comparisons, the fewest possible. */
template <typename Key> __device__ __forceinline__ void sort_items(Key (&keys)[ITEMS]) {
    // clang-format off
    constexpr uint8_t pairs[][2] = {
        {0, 8}, {1, 7}, {2, 6}, {3, 11}, {4, 10}, {5, 9},
        {0, 1}, {2, 5}, {3, 4}, {6, 9}, {7, 8}, {10, 11},
        {0, 2}, {1, 6}, {5, 10}, {9, 11},
        {0, 3}, {1, 2}, {4, 6}, {5, 7}, {8, 11}, {9, 10},
        {1, 4}, {3, 5}, {6, 8}, {7, 10},
        {1, 3}, {2, 5}, {6, 9}, {8, 10},
        {2, 3}, {4, 5}, {6, 7}, {8, 9},
        {4, 6}, {5, 7},
        {3, 4}, {5, 6}, {7, 8}};
    // clang-format on
#pragma unroll
    for (uint32_t i = 0; i < GEM_COUNT(pairs); i++)
        sort_two(keys[pairs[i][0]], keys[pairs[i][1]]);
}

/* For keys that rise and then fall, or fall and then rise. */
template <typename Key> __device__ __forceinline__ void sort_bitonic_items(Key (&keys)[ITEMS]) {
#pragma unroll
    for (uint32_t i = 0; i < 6; i++)
        sort_two(keys[i], keys[i + 6]);
#pragma unroll
    for (uint32_t i = 0; i < 6; i++)
        sort_two(keys[i + i / 3 * 3], keys[i + i / 3 * 3 + 3]);
#pragma unroll
    for (uint32_t i = 0; i < ITEMS; i += 3)
        sort_three(keys[i], keys[i + 1], keys[i + 2]);
}

} // namespace gem

/* The runs are merged in pairs until one is left.
 *
 * The lane-wise minimum of one run's next vector and the other's, reversed, holds the smallest
 * LANES keys of both, as a bitonic sequence. Each step waits for the one before to know where to
 * load, so a second, mirrored merge runs from the far ends at the same time. */
#ifndef GEM_KERNELS_SIMD_MERGE_H
#define GEM_KERNELS_SIMD_MERGE_H

#include "kernels/simd/ahead.h"
#include "kernels/simd/decode.h"

static void merge_runs(const int32_t *space, run first, run second, int32_t *out,
                       lookahead *ahead) {
    const int32_t *a = space + first.begin, *a_end = a + first.length - LANES;
    const int32_t *b = space + second.begin, *b_end = b + second.length - LANES;
    int32_t *out_end = out + first.length + second.length - LANES;
    for (;;) {
        const vec a_low = v_load(a), b_low = v_reverse(v_load(b));
        const int32_t low_from_a = count_bits(m_bits(v_greater(b_low, a_low)));
        v_store(out, v_sort_bitonic(v_min(a_low, b_low)));
        if (out >= out_end)
            return;
        const vec a_high = v_load(a_end), b_high = v_reverse(v_load(b_end));
        const int32_t high_from_a = count_bits(m_bits(v_greater(a_high, b_high)));
        v_store(out_end, v_sort_bitonic(v_max(a_high, b_high)));
        a += low_from_a;
        b += LANES - low_from_a;
        a_end -= high_from_a;
        b_end -= LANES - high_from_a;
        fetch_ahead(ahead, 1);
        out += LANES;
        if (out >= out_end)
            return;
        out_end -= LANES;
    }
}

static void merge_tile(tile *t) {
    int32_t *from = t->run_space[0], *to = t->run_space[1];
    for (int32_t runs = t->run_count; runs > 1; runs = (runs + 1) / 2) {
        int32_t begin = LANES;
        for (int32_t r = 0; r < runs; r += 2) {
            const run first = t->runs[r];
            const run merged = {begin, first.length + (r + 1 < runs ? t->runs[r + 1].length : 0)};
            if (r + 1 < runs)
                merge_runs(from, first, t->runs[r + 1], to + begin, &t->ahead);
            else
                memcpy(to + begin, from + first.begin, (size_t)first.length * sizeof *to);
            fence_run(to, merged);
            t->runs[r / 2] = merged;
            begin += merged.length + 2 * LANES;
        }
        int32_t *const emptied = from;
        from = to;
        to = emptied;
    }
    t->keys = from + LANES;
}

#endif

/* The runs of keys, one from each stream, are merged in pairs until one is left.
 *
 * Take one run's next STEP keys, and the other's in reverse. Their lane-wise minimum holds the
 * smallest STEP keys of both, as a bitonic sequence, which a fixed network sorts. Each step has to
 * wait for the one before to know where to load. To fill that wait, a step is two vectors long, and
 * a second, mirrored merge runs from the far ends meanwhile. */
#ifndef GEM_KERNELS_CPU_MERGE_H
#define GEM_KERNELS_CPU_MERGE_H

#include "kernels/cpu/ahead.h"
#include "kernels/cpu/decode.h"

/* Stores the smaller or the larger half of STEP keys from each run. Returns how many are a's. */
GEM_INLINE ptrdiff_t merge_step(const int32_t *a, const int32_t *b, int32_t *out, bool larger) {
    vec kept[2];
    ptrdiff_t from_a = 0;
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++) {
        const vec own = v_load(a + i * LANES), other = v_reverse(v_load(b + (1 - i) * LANES));
        from_a += count_bits(m_bits(larger ? v_greater(own, other) : v_greater(other, own)));
        kept[i] = larger ? v_max(own, other) : v_min(own, other);
    }
    v_store_bitonic(out, kept[0], kept[1]);
    return from_a;
}

static void merge_runs(const int32_t *space, run first, run second, int32_t *out,
                       lookahead *ahead) {
    const int32_t *a = space + first.begin, *a_end = a + first.length - STEP;
    const int32_t *b = space + second.begin, *b_end = b + second.length - STEP;
    int32_t *out_end = out + first.length + second.length - STEP;
    for (;;) {
        const ptrdiff_t low_from_a = merge_step(a, b, out, false);
        if (out >= out_end)
            return;
        const ptrdiff_t high_from_a = merge_step(a_end, b_end, out_end, true);
        a += low_from_a;
        b += STEP - low_from_a;
        a_end -= high_from_a;
        b_end -= STEP - high_from_a;
        fetch_ahead(ahead, LANES / 4);
        out += STEP;
        if (out >= out_end)
            return;
        out_end -= STEP;
    }
}

static void merge_tile(tile *t) {
    int32_t *from = t->run_space[0], *to = t->run_space[1];
    for (int32_t runs = t->run_count; runs > 1; runs = (runs + 1) / 2) {
        int32_t begin = STEP;
        for (int32_t r = 0; r < runs; r += 2) {
            const run first = t->runs[r];
            const run merged = {begin, first.length + (r + 1 < runs ? t->runs[r + 1].length : 0)};
            if (r + 1 < runs)
                merge_runs(from, first, t->runs[r + 1], to + begin, &t->ahead);
            else
                memcpy(to + begin, from + first.begin, (size_t)first.length * sizeof *to);
            fence_run(to, merged);
            t->runs[r / 2] = merged;
            begin += merged.length + 2 * STEP;
        }
        int32_t *const emptied = from;
        from = to;
        to = emptied;
    }
    t->keys = from + STEP;
}

#endif

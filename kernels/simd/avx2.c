/* The vector pass in AVX2. This file and avx512.c define the same few operations. */
#include <immintrin.h>

#include "core/util.h"

enum { LANES = 8 };
typedef __m256i vec;
typedef __m256i mask;

/* clang-format off */
GEM_INLINE vec v_all(int32_t value)             { return _mm256_set1_epi32(value); }
GEM_INLINE vec v_lanes(void)                    { return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7); }
GEM_INLINE vec v_load(const int32_t *from)      { return _mm256_loadu_si256((const void *)from); }
GEM_INLINE void v_store(int32_t *to, vec a)     { _mm256_storeu_si256((void *)to, a); }
GEM_INLINE vec v_gather(const int32_t *from, vec at) { return _mm256_i32gather_epi32(from, at, 4); }
GEM_INLINE vec v_add(vec a, vec b)              { return _mm256_add_epi32(a, b); }
GEM_INLINE vec v_sub(vec a, vec b)              { return _mm256_sub_epi32(a, b); }
GEM_INLINE vec v_mul(vec a, vec b)              { return _mm256_mullo_epi32(a, b); }
GEM_INLINE vec v_min(vec a, vec b)              { return _mm256_min_epi32(a, b); }
GEM_INLINE vec v_max(vec a, vec b)              { return _mm256_max_epi32(a, b); }
GEM_INLINE vec v_and(vec a, vec b)              { return _mm256_and_si256(a, b); }
GEM_INLINE vec v_or(vec a, vec b)               { return _mm256_or_si256(a, b); }
GEM_INLINE vec v_shl(vec a, int bits)           { return _mm256_slli_epi32(a, bits); }
GEM_INLINE vec v_shr(vec a, int bits)           { return _mm256_srli_epi32(a, bits); } /* zeros in */
GEM_INLINE mask v_equal(vec a, vec b)           { return _mm256_cmpeq_epi32(a, b); }
GEM_INLINE mask v_greater(vec a, vec b)         { return _mm256_cmpgt_epi32(a, b); }
GEM_INLINE mask v_within(vec a, vec last)       { return v_equal(_mm256_min_epu32(a, last), a); }
GEM_INLINE vec v_select(mask m, vec yes, vec no) { return _mm256_blendv_epi8(no, yes, m); }
GEM_INLINE vec v_keep(mask m, vec a)            { return v_and(m, a); }
GEM_INLINE vec v_increment(vec a, mask m)       { return v_sub(a, m); }
GEM_INLINE mask m_none(void)                    { return _mm256_setzero_si256(); }
GEM_INLINE mask m_and(mask a, mask b)           { return v_and(a, b); }
GEM_INLINE mask m_or(mask a, mask b)            { return v_or(a, b); }
GEM_INLINE unsigned m_bits(mask m)              { return (unsigned)_mm256_movemask_ps((__m256)m); }
/* clang-format on */

/* a / b, rounded towards zero. Exact while both are below 2^23. */
GEM_INLINE vec v_quotient(vec a, vec b) {
    return _mm256_cvttps_epi32(_mm256_cvtepi32_ps(a) / _mm256_cvtepi32_ps(b));
}

/* a * scale / b, to the precision of a float. */
GEM_INLINE vec v_scaled_quotient(vec a, vec scale, vec b) {
    return _mm256_cvttps_epi32(_mm256_cvtepi32_ps(a) * _mm256_cvtepi32_ps(scale) /
                               _mm256_cvtepi32_ps(b));
}

GEM_INLINE vec v_reverse(vec a) {
    return _mm256_permutevar8x32_epi32(a, _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0));
}

/* The last lane of `before`, then all of `a` but its last. */
GEM_INLINE vec v_shift_in(vec before, vec a) {
    return _mm256_alignr_epi8(a, _mm256_permute2x128_si256(before, a, 0x21), 12);
}

GEM_INLINE vec v_sort_bitonic(vec a) {
    vec other = _mm256_permute2x128_si256(a, a, 1);
    a = _mm256_blend_epi32(v_min(a, other), v_max(a, other), 0xF0);
    other = _mm256_shuffle_epi32(a, 0x4E);
    a = _mm256_blend_epi32(v_min(a, other), v_max(a, other), 0xCC);
    other = _mm256_shuffle_epi32(a, 0xB1);
    return _mm256_blend_epi32(v_min(a, other), v_max(a, other), 0xAA);
}

/* Tables with a byte for each lane, by a mask's bits. (pdep and pext would do, but take hundreds of
 * cycles on the older processors that this file is for.) */
#define BIT(m, i) ((uint64_t)(m) >> (i)&1)
#define BITS_UP_TO(m, i) ((uint64_t)__builtin_popcount((m) & ((2 << (i)) - 1)))
#define COUNT_BYTE(m, i) (BITS_UP_TO(m, i) << 8 * (i))
#define SOURCE_BYTE(m, i) (BIT(m, i) * (i) << 8 * (BITS_UP_TO(m, i) - BIT(m, i)))
#define ENTRY(f, m) (f(m, 0) | f(m, 1) | f(m, 2) | f(m, 3) | f(m, 4) | f(m, 5) | f(m, 6) | f(m, 7))
#define ENTRIES_4(f, m) ENTRY(f, m), ENTRY(f, (m) + 1), ENTRY(f, (m) + 2), ENTRY(f, (m) + 3)
#define ENTRIES_16(f, m)                                                                           \
    ENTRIES_4(f, m), ENTRIES_4(f, (m) + 4), ENTRIES_4(f, (m) + 8), ENTRIES_4(f, (m) + 12)
#define ENTRIES_64(f, m)                                                                           \
    ENTRIES_16(f, m), ENTRIES_16(f, (m) + 16), ENTRIES_16(f, (m) + 32), ENTRIES_16(f, (m) + 48)
#define TABLE(f)                                                                                   \
    { ENTRIES_64(f, 0), ENTRIES_64(f, 64), ENTRIES_64(f, 128), ENTRIES_64(f, 192) }

GEM_INLINE vec widen_bytes(const uint64_t *bytes) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)bytes));
}

/* In lane i, the number of set bits from 0 to i. */
GEM_INLINE vec v_count_up_to(unsigned bits) {
    static const uint64_t counts[256] = TABLE(COUNT_BYTE);
    return widen_bytes(&counts[bits]);
}

/* Stores the chosen lanes side by side, and anything after them. Returns their number. */
GEM_INLINE int32_t v_compress(int32_t *to, vec a, unsigned bits) {
    static const uint64_t sources[256] = TABLE(SOURCE_BYTE);
    v_store(to, _mm256_permutevar8x32_epi32(a, widen_bytes(&sources[bits])));
    return __builtin_popcount(bits);
}

/* Lane i of column j is the j-th word at rows[i]: four gathers for the price of about one. */
GEM_INLINE void v_load_columns(const void *const rows[LANES], vec columns[4]) {
    const vec r0 = _mm256_loadu2_m128i(rows[4], rows[0]),
              r1 = _mm256_loadu2_m128i(rows[5], rows[1]);
    const vec r2 = _mm256_loadu2_m128i(rows[6], rows[2]),
              r3 = _mm256_loadu2_m128i(rows[7], rows[3]);
    const vec low01 = _mm256_unpacklo_epi32(r0, r1), high01 = _mm256_unpackhi_epi32(r0, r1);
    const vec low23 = _mm256_unpacklo_epi32(r2, r3), high23 = _mm256_unpackhi_epi32(r2, r3);
    columns[0] = _mm256_unpacklo_epi64(low01, low23);
    columns[1] = _mm256_unpackhi_epi64(low01, low23);
    columns[2] = _mm256_unpacklo_epi64(high01, high23);
    columns[3] = _mm256_unpackhi_epi64(high01, high23);
}

#include "kernels/simd/stages.h"

bool gem_pass_avx2(gem_scan *scan, gem_streams *streams) {
    return vector_pass(scan, streams);
}

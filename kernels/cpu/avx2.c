/* The vector pass (tile.h) in AVX2. This file and avx512.c define the same few vector operations,
 * and then include the stages that are written in terms of them. */
#include <immintrin.h>

#include "base/util.h"
#include "core/record.h"

enum { LANES = 8 };
typedef __m256i vec;
typedef __m256i mask;
typedef __m256 divisor;

/* clang-format off */
GEM_INLINE vec v_all(int32_t value)             { return _mm256_set1_epi32(value); }
GEM_INLINE vec v_lanes(void)                    { return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7); }
GEM_INLINE vec v_load(const int32_t *from)      { return _mm256_loadu_si256((const void *)from); }
GEM_INLINE void v_store(int32_t *to, vec a)     { _mm256_storeu_si256((void *)to, a); }
/* `to` must be aligned. */
GEM_INLINE void v_stream(uint32_t *to, vec a)   { _mm256_stream_si256((void *)to, a); }
GEM_INLINE vec v_gather(const int32_t *from, vec at) { return _mm256_i32gather_epi32(from, at, 4); }
GEM_INLINE vec v_add(vec a, vec b)              { return _mm256_add_epi32(a, b); }
GEM_INLINE vec v_sub(vec a, vec b)              { return _mm256_sub_epi32(a, b); }
GEM_INLINE vec v_mul(vec a, vec b)              { return _mm256_mullo_epi32(a, b); }
GEM_INLINE vec v_min(vec a, vec b)              { return _mm256_min_epi32(a, b); }
GEM_INLINE vec v_max(vec a, vec b)              { return _mm256_max_epi32(a, b); }
GEM_INLINE vec v_min_unsigned(vec a, vec b)     { return _mm256_min_epu32(a, b); }
GEM_INLINE vec v_max_unsigned(vec a, vec b)     { return _mm256_max_epu32(a, b); }
GEM_INLINE vec v_and(vec a, vec b)              { return _mm256_and_si256(a, b); }
GEM_INLINE vec v_or(vec a, vec b)               { return _mm256_or_si256(a, b); }
GEM_INLINE vec v_shl(vec a, int bits)           { return _mm256_slli_epi32(a, bits); }
/* Shifts zeros in. */
GEM_INLINE vec v_shr(vec a, int bits)           { return _mm256_srli_epi32(a, bits); }
GEM_INLINE mask v_equal(vec a, vec b)           { return _mm256_cmpeq_epi32(a, b); }
GEM_INLINE mask v_greater(vec a, vec b)         { return _mm256_cmpgt_epi32(a, b); }
GEM_INLINE mask v_within(vec a, vec last)       { return v_equal(_mm256_min_epu32(a, last), a); }
GEM_INLINE vec v_select(mask m, vec yes, vec no) { return _mm256_blendv_epi8(no, yes, m); }
GEM_INLINE vec v_keep(mask m, vec a)            { return v_and(m, a); }
GEM_INLINE vec v_increment(vec a, mask m)       { return v_sub(a, m); }
GEM_INLINE vec v_all_of_last(vec a)             { return _mm256_permutevar8x32_epi32(a, v_all(7)); }
GEM_INLINE mask m_and(mask a, mask b)           { return v_and(a, b); }
GEM_INLINE mask m_or(mask a, mask b)            { return v_or(a, b); }
GEM_INLINE unsigned m_bits(mask m)              { return (unsigned)_mm256_movemask_ps((__m256)m); }
/* clang-format on */

GEM_INLINE divisor v_divisor(int32_t value) {
    return _mm256_set1_ps(1.0F / (float)value);
}

/* Returns a / b, rounded down, for a from 0 to below 2^22. Adding a half to `a` keeps the product
 * further from a whole number than its two roundings can move it. */
GEM_INLINE vec v_quotient(vec a, divisor b) {
    return _mm256_cvttps_epi32((_mm256_cvtepi32_ps(a) + 0.5F) * b);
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

GEM_INLINE void order_lanes(vec *low, vec *high, vec a, vec b) {
    *low = v_min(a, b);
    *high = v_max(a, b);
}

/* Sorts a bitonic sequence of two vectors. Each round brings the keys that are half as far apart as
 * in the one before into the same lane of both. */
GEM_INLINE void v_store_bitonic(int32_t *to, vec a, vec b) {
    order_lanes(&a, &b, a, b);
    order_lanes(&a, &b, _mm256_permute2x128_si256(a, b, 0x20),
                _mm256_permute2x128_si256(a, b, 0x31));
    order_lanes(&a, &b, _mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    order_lanes(&a, &b, _mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    const vec low = _mm256_unpacklo_epi32(a, b), high = _mm256_unpackhi_epi32(a, b);
    v_store(to, _mm256_permute2x128_si256(low, high, 0x20));
    v_store(to + LANES, _mm256_permute2x128_si256(low, high, 0x31));
}

/* In lane i, the sum of lanes 0 to i. */
GEM_INLINE vec v_running_sum(vec a) {
    a = v_add(a, _mm256_slli_si256(a, 4));
    a = v_add(a, _mm256_slli_si256(a, 8));
    return v_add(a, _mm256_shuffle_epi32(_mm256_permute2x128_si256(a, a, 0x08), 0xFF));
}

/* For each mask, the numbers of its set bits, a byte each. (pdep and pext would do, but take
 * hundreds of cycles on the older processors that this file is for.) */
#define BIT(m, i) ((uint64_t)(m) >> (i)&1)
#define BYTE(m, i) (BIT(m, i) * (i) << 8 * __builtin_popcount((m) & ((1 << (i)) - 1)))
#define ENTRY(m)                                                                                   \
    (BYTE(m, 1) | BYTE(m, 2) | BYTE(m, 3) | BYTE(m, 4) | BYTE(m, 5) | BYTE(m, 6) | BYTE(m, 7))
#define ENTRIES_4(m) ENTRY(m), ENTRY((m) + 1), ENTRY((m) + 2), ENTRY((m) + 3)
#define ENTRIES_16(m) ENTRIES_4(m), ENTRIES_4((m) + 4), ENTRIES_4((m) + 8), ENTRIES_4((m) + 12)
#define ENTRIES_64(m)                                                                              \
    ENTRIES_16(m), ENTRIES_16((m) + 16), ENTRIES_16((m) + 32), ENTRIES_16((m) + 48)
static const uint64_t set_bits[256] = {ENTRIES_64(0), ENTRIES_64(64), ENTRIES_64(128),
                                       ENTRIES_64(192)};

/* Stores the chosen lanes side by side, and anything after them. Returns their number. */
GEM_INLINE int32_t v_compress(int32_t *to, vec a, unsigned bits) {
    const vec sources = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)&set_bits[bits]));
    v_store(to, _mm256_permutevar8x32_epi32(a, sources));
    return __builtin_popcount(bits);
}

/* Transposes the 4 x 4 words in each half. */
GEM_INLINE void transpose(const vec rows[4], vec columns[4]) {
    const vec low01 = _mm256_unpacklo_epi32(rows[0], rows[1]),
              high01 = _mm256_unpackhi_epi32(rows[0], rows[1]);
    const vec low23 = _mm256_unpacklo_epi32(rows[2], rows[3]),
              high23 = _mm256_unpackhi_epi32(rows[2], rows[3]);
    columns[0] = _mm256_unpacklo_epi64(low01, low23);
    columns[1] = _mm256_unpackhi_epi64(low01, low23);
    columns[2] = _mm256_unpacklo_epi64(high01, high23);
    columns[3] = _mm256_unpackhi_epi64(high01, high23);
}

/* Lane i of column j is from[starts[i] + j]. Loading rows and transposing them does the work of
 * eight gathers for the price of about two. */
GEM_INLINE void v_load_columns(const int32_t *from, const int32_t *starts, vec columns[8]) {
#pragma GCC unroll 2
    for (int j = 0; j < 8; j += 4) {
        vec rows[4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            rows[i] = _mm256_loadu2_m128i((const void *)(from + starts[i + 4] + j),
                                          (const void *)(from + starts[i] + j));
        transpose(rows, columns + j);
    }
}

/* Loads the low and high halves of each record's time, and its reading (channel << 16 | charge). It
 * may read one record more than it has lanes. */
GEM_INLINE void v_load_records(gem_record record, const uint8_t *records, vec *low, vec *high,
                               vec *reading) {
    const size_t bytes = gem_record_bytes(record);
    const vec fields = _mm256_broadcastsi128_si256(
        record == GEM_NARROW ? _mm_setr_epi8(3, 4, 5, 6, 7, 8, 9, 10, 1, 2, 0, -1, -1, -1, -1, -1)
                             : _mm_setr_epi8(4, 5, 6, 7, 8, 9, 10, 11, 2, 3, 0, 1, -1, -1, -1, -1));
    vec rows[4], columns[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++, records += bytes)
        rows[i] = _mm256_shuffle_epi8(
            _mm256_loadu2_m128i((const void *)(records + 4 * bytes), (const void *)records),
            fields);
    transpose(rows, columns);
    *low = columns[0];
    *high = columns[1];
    *reading = columns[2];
}

#include "kernels/cpu/local_rows.h"
#include "kernels/cpu/pack_rows.h"

const gem_pass gem_pass_avx2 = {sizeof(tile), vector_pass, sieve_bytes, sieve_pass};
const gem_list_pass gem_list_pass_avx2 = {list_bytes, list_packs, list_local};

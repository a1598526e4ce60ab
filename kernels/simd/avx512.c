/* The vector pass in AVX-512, of which it needs only the foundation. avx2.c describes the
 * operations. */
#include <immintrin.h>

#include "core/util.h"

enum { LANES = 16 };
typedef __m512i vec;
typedef __mmask16 mask;

/* clang-format off */
GEM_INLINE vec v_all(int32_t value)             { return _mm512_set1_epi32(value); }
GEM_INLINE vec v_load(const int32_t *from)      { return _mm512_loadu_si512(from); }
GEM_INLINE void v_store(int32_t *to, vec a)     { _mm512_storeu_si512(to, a); }
GEM_INLINE vec v_gather(const int32_t *from, vec at) { return _mm512_i32gather_epi32(at, from, 4); }
GEM_INLINE vec v_add(vec a, vec b)              { return _mm512_add_epi32(a, b); }
GEM_INLINE vec v_sub(vec a, vec b)              { return _mm512_sub_epi32(a, b); }
GEM_INLINE vec v_mul(vec a, vec b)              { return _mm512_mullo_epi32(a, b); }
GEM_INLINE vec v_min(vec a, vec b)              { return _mm512_min_epi32(a, b); }
GEM_INLINE vec v_max(vec a, vec b)              { return _mm512_max_epi32(a, b); }
GEM_INLINE vec v_and(vec a, vec b)              { return _mm512_and_si512(a, b); }
GEM_INLINE vec v_or(vec a, vec b)               { return _mm512_or_si512(a, b); }
GEM_INLINE vec v_shl(vec a, unsigned bits)      { return _mm512_slli_epi32(a, bits); }
GEM_INLINE vec v_shr(vec a, unsigned bits)      { return _mm512_srli_epi32(a, bits); }
GEM_INLINE mask v_equal(vec a, vec b)           { return _mm512_cmpeq_epi32_mask(a, b); }
GEM_INLINE mask v_greater(vec a, vec b)         { return _mm512_cmpgt_epi32_mask(a, b); }
GEM_INLINE mask v_within(vec a, vec last)       { return _mm512_cmple_epu32_mask(a, last); }
GEM_INLINE vec v_select(mask m, vec yes, vec no) { return _mm512_mask_mov_epi32(no, m, yes); }
GEM_INLINE vec v_keep(mask m, vec a)            { return _mm512_maskz_mov_epi32(m, a); }
GEM_INLINE vec v_increment(vec a, mask m)       { return _mm512_mask_add_epi32(a, m, a, v_all(1)); }
GEM_INLINE vec v_shift_in(vec before, vec a)    { return _mm512_alignr_epi32(a, before, LANES - 1); }
GEM_INLINE mask m_none(void)                    { return 0; }
GEM_INLINE mask m_and(mask a, mask b)           { return _kand_mask16(a, b); }
GEM_INLINE mask m_or(mask a, mask b)            { return _kor_mask16(a, b); }
GEM_INLINE unsigned m_bits(mask m)              { return m; }
/* clang-format on */

GEM_INLINE vec v_lanes(void) {
    return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

GEM_INLINE vec v_quotient(vec a, vec b) {
    return _mm512_cvttps_epi32(_mm512_cvtepi32_ps(a) / _mm512_cvtepi32_ps(b));
}

GEM_INLINE vec v_scaled_quotient(vec a, vec scale, vec b) {
    return _mm512_cvttps_epi32(_mm512_cvtepi32_ps(a) * _mm512_cvtepi32_ps(scale) /
                               _mm512_cvtepi32_ps(b));
}

GEM_INLINE vec v_reverse(vec a) {
    return _mm512_permutexvar_epi32(v_sub(v_all(LANES - 1), v_lanes()), a);
}

GEM_INLINE vec order_pairs(vec a, vec other, mask upper) {
    return _mm512_mask_max_epi32(v_min(a, other), upper, a, other);
}

GEM_INLINE vec v_sort_bitonic(vec a) {
    a = order_pairs(a, _mm512_shuffle_i32x4(a, a, 0x4E), 0xFF00);
    a = order_pairs(a, _mm512_shuffle_i32x4(a, a, 0xB1), 0xF0F0);
    a = order_pairs(a, _mm512_shuffle_epi32(a, _MM_PERM_BADC), 0xCCCC);
    return order_pairs(a, _mm512_shuffle_epi32(a, _MM_PERM_CDAB), 0xAAAA);
}

GEM_INLINE vec v_count_up_to(unsigned bits) {
    const vec zero = v_all(0);
    vec sum = v_keep((mask)bits, v_all(1));
    sum = v_add(sum, _mm512_alignr_epi32(sum, zero, LANES - 1));
    sum = v_add(sum, _mm512_alignr_epi32(sum, zero, LANES - 2));
    sum = v_add(sum, _mm512_alignr_epi32(sum, zero, LANES - 4));
    return v_add(sum, _mm512_alignr_epi32(sum, zero, LANES - 8));
}

/* Through a register: compressing straight to memory is very slow on Zen 4. */
GEM_INLINE int32_t v_compress(int32_t *to, vec a, unsigned bits) {
    v_store(to, _mm512_mask_compress_epi32(a, (mask)bits, a));
    return __builtin_popcount(bits);
}

GEM_INLINE vec load_every_fourth(const void *const *rows) {
    vec row = _mm512_castsi128_si512(_mm_loadu_si128(rows[0]));
    row = _mm512_inserti32x4(row, _mm_loadu_si128(rows[4]), 1);
    row = _mm512_inserti32x4(row, _mm_loadu_si128(rows[8]), 2);
    return _mm512_inserti32x4(row, _mm_loadu_si128(rows[12]), 3);
}

GEM_INLINE void v_load_columns(const void *const rows[LANES], vec columns[4]) {
    const vec r0 = load_every_fourth(rows), r1 = load_every_fourth(rows + 1);
    const vec r2 = load_every_fourth(rows + 2), r3 = load_every_fourth(rows + 3);
    const vec low01 = _mm512_unpacklo_epi32(r0, r1), high01 = _mm512_unpackhi_epi32(r0, r1);
    const vec low23 = _mm512_unpacklo_epi32(r2, r3), high23 = _mm512_unpackhi_epi32(r2, r3);
    columns[0] = _mm512_unpacklo_epi64(low01, low23);
    columns[1] = _mm512_unpackhi_epi64(low01, low23);
    columns[2] = _mm512_unpacklo_epi64(high01, high23);
    columns[3] = _mm512_unpackhi_epi64(high01, high23);
}

#include "kernels/simd/stages.h"

bool gem_pass_avx512(gem_scan *scan, gem_streams *streams) {
    return vector_pass(scan, streams);
}

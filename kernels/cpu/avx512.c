/* The vector pass in AVX-512, with BW and VBMI. avx2.c describes the operations. */
#include <immintrin.h>

#include "base/util.h"
#include "core/record.h"

enum { LANES = 16 };
typedef __m512i vec;
typedef __mmask16 mask;
typedef __m512 divisor;

/* clang-format off */
GEM_INLINE vec v_all(int32_t value)             { return _mm512_set1_epi32(value); }
GEM_INLINE vec v_load(const int32_t *from)      { return _mm512_loadu_si512(from); }
GEM_INLINE void v_store(int32_t *to, vec a)     { _mm512_storeu_si512(to, a); }
GEM_INLINE void v_stream(uint32_t *to, vec a)   { _mm512_stream_si512((void *)to, a); }
GEM_INLINE vec v_gather(const int32_t *from, vec at) { return _mm512_i32gather_epi32(at, from, 4); }
GEM_INLINE vec v_add(vec a, vec b)              { return _mm512_add_epi32(a, b); }
GEM_INLINE vec v_sub(vec a, vec b)              { return _mm512_sub_epi32(a, b); }
GEM_INLINE vec v_mul(vec a, vec b)              { return _mm512_mullo_epi32(a, b); }
GEM_INLINE vec v_min(vec a, vec b)              { return _mm512_min_epi32(a, b); }
GEM_INLINE vec v_max(vec a, vec b)              { return _mm512_max_epi32(a, b); }
GEM_INLINE vec v_min_unsigned(vec a, vec b)     { return _mm512_min_epu32(a, b); }
GEM_INLINE vec v_max_unsigned(vec a, vec b)     { return _mm512_max_epu32(a, b); }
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
GEM_INLINE vec v_all_of_last(vec a)             { return _mm512_permutexvar_epi32(v_all(15), a); }
GEM_INLINE mask m_and(mask a, mask b)           { return a & b; }
GEM_INLINE mask m_or(mask a, mask b)            { return a | b; }
GEM_INLINE unsigned m_bits(mask m)              { return m; }
/* clang-format on */

GEM_INLINE vec v_lanes(void) {
    return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

GEM_INLINE divisor v_divisor(int32_t value) {
    return _mm512_set1_ps(1.0F / (float)value);
}

GEM_INLINE vec v_quotient(vec a, divisor b) {
    return _mm512_cvttps_epi32((_mm512_cvtepi32_ps(a) + 0.5F) * b);
}

GEM_INLINE vec v_scaled_quotient(vec a, vec scale, vec b) {
    return _mm512_cvttps_epi32(_mm512_cvtepi32_ps(a) * _mm512_cvtepi32_ps(scale) /
                               _mm512_cvtepi32_ps(b));
}

GEM_INLINE vec v_reverse(vec a) {
    return _mm512_permutexvar_epi32(v_sub(v_all(LANES - 1), v_lanes()), a);
}

/* Interleaving the two vectors brings the keys that are half as far apart into the same lane, and
 * after five times each key is back in its place. */
GEM_INLINE void v_store_bitonic(int32_t *to, vec a, vec b) {
    const vec lower = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const vec upper = v_add(lower, v_all(LANES / 2));
#pragma GCC unroll 5
    for (int round = 0; round < 5; round++) {
        const vec low = v_min(a, b), high = v_max(a, b);
        a = _mm512_permutex2var_epi32(low, lower, high);
        b = _mm512_permutex2var_epi32(low, upper, high);
    }
    v_store(to, a);
    v_store(to + LANES, b);
}

GEM_INLINE vec v_running_sum(vec sum) {
    const vec zero = v_all(0);
    sum = v_add(sum, _mm512_alignr_epi32(sum, zero, LANES - 1));
    sum = v_add(sum, _mm512_alignr_epi32(sum, zero, LANES - 2));
    sum = v_add(sum, _mm512_alignr_epi32(sum, zero, LANES - 4));
    return v_add(sum, _mm512_alignr_epi32(sum, zero, LANES - 8));
}

/* This goes through a register, because compressing straight to memory is very slow on Zen 4. */
GEM_INLINE int32_t v_compress(int32_t *to, vec a, unsigned bits) {
    v_store(to, _mm512_mask_compress_epi32(a, (mask)bits, a));
    return __builtin_popcount(bits);
}

/* Transposes the 4 x 4 words in each quarter. */
GEM_INLINE void transpose(const vec rows[4], vec columns[4]) {
    const vec low01 = _mm512_unpacklo_epi32(rows[0], rows[1]),
              high01 = _mm512_unpackhi_epi32(rows[0], rows[1]);
    const vec low23 = _mm512_unpacklo_epi32(rows[2], rows[3]),
              high23 = _mm512_unpackhi_epi32(rows[2], rows[3]);
    columns[0] = _mm512_unpacklo_epi64(low01, low23);
    columns[1] = _mm512_unpackhi_epi64(low01, low23);
    columns[2] = _mm512_unpacklo_epi64(high01, high23);
    columns[3] = _mm512_unpackhi_epi64(high01, high23);
}

/* Without `volatile`, GCC keeps the starts in vector registers for the next call, which costs more
 * than loading them again. */
GEM_INLINE void v_load_columns(const int32_t *from, const volatile int32_t *starts,
                               vec columns[8]) {
    vec halves[2][4]; /* of eight lanes each; a quarter holds four lanes of column j, or of j + 4 */
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++, starts += 8) {
        vec rows[4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            rows[i] = _mm512_inserti64x4(
                _mm512_castsi256_si512(_mm256_loadu_si256((const void *)(from + starts[i]))),
                _mm256_loadu_si256((const void *)(from + starts[i + 4])), 1);
        transpose(rows, halves[half]);
    }
#pragma GCC unroll 4
    for (int j = 0; j < 4; j++) {
        columns[j] = _mm512_shuffle_i32x4(halves[0][j], halves[1][j], 0x88);
        columns[j + 4] = _mm512_shuffle_i32x4(halves[0][j], halves[1][j], 0xDD);
    }
}

/* Lane i gets the bytes of record i that `field` names. The records fill less than three vectors,
 * so the first two hold all of lanes 0 to 10, and the third, loaded from record 11, the rest. */
GEM_INLINE vec pick_field(const vec bytes[3], int32_t field) {
    enum { SPLIT = 11 };
    const __v16si record = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0, 1, 2, 3, 4};
    const vec at = (vec)(record * (GEM_NARROW_BYTES * 0x01010101) + field);
    return _mm512_mask_permutexvar_epi8(_mm512_permutex2var_epi8(bytes[0], at, bytes[1]),
                                        ~UINT64_C(0) << 4 * SPLIT, at, bytes[2]);
}

/* A wide record is three words, so sixteen of them fill three vectors. */
GEM_INLINE vec pick_word(const vec words[3], int32_t word) {
    const vec at = v_add(v_mul(v_lanes(), v_all(3)), v_all(word));
    return _mm512_mask_permutexvar_epi32(_mm512_permutex2var_epi32(words[0], at, words[1]),
                                         v_greater(at, v_all(2 * LANES - 1)), at, words[2]);
}

GEM_INLINE void v_load_records(gem_record record, const uint8_t *records, vec *low, vec *high,
                               vec *reading) {
    if (record == GEM_WIDE) {
        const vec words[3] = {_mm512_loadu_si512(records), _mm512_loadu_si512(records + 64),
                              _mm512_loadu_si512(records + 128)};
        *low = pick_word(words, 1);
        *high = pick_word(words, 2);
        *reading = _mm512_rol_epi32(pick_word(words, 0), 16);
        return;
    }
    const vec bytes[3] = {_mm512_loadu_si512(records), _mm512_loadu_si512(records + 64),
                          _mm512_loadu_si512(records + 11 * GEM_NARROW_BYTES)};
    *low = pick_field(bytes, 0x06050403);
    *high = pick_field(bytes, 0x0A090807);
    *reading = v_and(pick_field(bytes, 0x00000201), v_all(0xFFFFFF));
}

#include "kernels/cpu/local_rows.h"
#include "kernels/cpu/pack_rows.h"

const gem_pass gem_pass_avx512 = {sizeof(tile), vector_pass, sieve_bytes, sieve_pass};
const gem_list_pass gem_list_pass_avx512 = {list_bytes, list_packs, list_local};

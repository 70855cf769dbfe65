/* Vector primitives. The width follows the compiler's flags; plain C gets one lane.
 * Every floating-point primitive works lane by lane, so all widths give the same bits. */
#ifndef FASTFOREST_LANES_H
#define FASTFOREST_LANES_H
#include <math.h>
#include <stdint.h>
#include <string.h>

static inline int32_t word_at(const uint8_t *address) {
    int32_t word;
    memcpy(&word, address, 4);
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#error "fastforest packs ranks for little-endian processors"
#endif
    return word;
}

#if defined(__GNUC__) && !defined(FASTFOREST_PLAIN_C)

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#define NEON 1
#endif
#if defined(__AVX2__)
#define LANES 8
#define X86(name) _mm256_##name
typedef __m256i x86_ints;
#else
#define LANES 4
#define X86(name) _mm_##name
#endif
#define WIDE_LANES (LANES / 2)

#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(4), may_alias))
typedef float floats VECTOR(4 * LANES);
typedef double doubles VECTOR(4 * LANES);
typedef int32_t ints VECTOR(4 * LANES);
typedef uint32_t int_bits VECTOR(4 * LANES);
typedef uint64_t double_bits VECTOR(4 * LANES);
typedef double double_pair VECTOR(16);

#define all_floats(x) ((float)(x) - (floats){0})
#define all_doubles(x) ((double)(x) - (doubles){0})
#define all_ints(x) ((int32_t)(x) + (ints){0})
#define BLEND(mask, x, y) ((__typeof__(x))(((ints)(mask) & (ints)(x)) | (~(ints)(mask) & (ints)(y))))
#define if_greater(a, b, x, y) BLEND((a) > (b), x, y)
#define if_equal(a, b, x, y) BLEND((a) == (b), x, y)
#define bits_of(x) ((double_bits)(x))
#define from_bits(x) ((doubles)(x))
#define as_floats(words) ((floats)(words))
#define floats_of(v) __builtin_convertvector(v, floats)
#define pair_of(first, second) ((double_pair){first, second})
#define pair_sum(a, b) ((a) + (b))
#define add_pair(to, from) (*(double_pair *)(to) += *(const double_pair *)(from))
#define stay_scalar() __asm__ volatile("")
/* GCC drops a function that does nothing but prefetch, unless it holds something volatile. */
#define prefetch(address) ({ __builtin_prefetch(address); stay_scalar(); })
#define lowest_bit(bits) __builtin_ctzll(bits)
#define count_bits(bits) __builtin_popcount(bits)
#define bit_length(x) ((x) != 0 ? 32 - __builtin_clz(x) : 0)

#define GATHER_ONE(i, base, indices, step, scale) word_at((base) + (size_t)(indices)[(i) * (step)] * (scale))
#define GATHER_FOUR(i, ...) GATHER_ONE(i, __VA_ARGS__), GATHER_ONE(i + 1, __VA_ARGS__), GATHER_ONE(i + 2, __VA_ARGS__), GATHER_ONE(i + 3, __VA_ARGS__)
/* Words are gathered by plain loads: gather instructions are slower on AMD and on patched Intel. */
#if LANES == 8
#define LANE_NUMBERS ((ints){0, 1, 2, 3, 4, 5, 6, 7})
#define SPREAD_ONE(...) _mm256_set1_epi32(GATHER_ONE(__VA_ARGS__))
#define SPREAD_TWO(i, ...) _mm256_blend_epi32(SPREAD_ONE(i, __VA_ARGS__), SPREAD_ONE(i + 1, __VA_ARGS__), 0xAA)
#define SPREAD_FOUR(i, ...) _mm256_blend_epi32(SPREAD_TWO(i, __VA_ARGS__), SPREAD_TWO(i + 2, __VA_ARGS__), 0xCC)
#define gather_words(...) ((ints)_mm256_blend_epi32(SPREAD_FOUR(0, __VA_ARGS__), SPREAD_FOUR(4, __VA_ARGS__), 0xF0))
#define widen_keys(p) ((ints)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(p))), (x86_ints)((LANE_NUMBERS >> 1) * 0x04040404 + 0x03020100)))
#define set_quad(to, a, b, c, d) (*(doubles *)(to) = (doubles){a, b, c, d})
#define add_quad(to, from) (*(doubles *)(to) += *(const doubles *)(from))
#define larger_ints(a, b) ((ints)_mm256_max_epi32((x86_ints)(a), (x86_ints)(b)))
#define smaller_ints(a, b) ((ints)_mm256_min_epi32((x86_ints)(a), (x86_ints)(b)))
#define LOAD_RECORDS(p) _mm256_loadu2_m128((const float *)(p)[4], (const float *)(p)[0])
#define ADVANCE_HALF(p, steps, i) (((double_bits *)(p))[i] += (double_bits)_mm256_cvtepi32_epi64(_mm256_extracti128_si256((x86_ints)(steps), i)) * sizeof(**(p)))
#define advance_pointers(p, steps) (ADVANCE_HALF(p, steps, 0), ADVANCE_HALF(p, steps, 1))
#define JOIN_PAIRS(p, i) _mm256_set_m128d((p)[i + 2], (p)[i])
#define firsts_of(p) ((doubles)_mm256_unpacklo_pd(JOIN_PAIRS(p, 0), JOIN_PAIRS(p, 1)))
#define seconds_of(p) ((doubles)_mm256_unpackhi_pd(JOIN_PAIRS(p, 0), JOIN_PAIRS(p, 1)))
/* For each set of lanes, their numbers in a row, a byte each. */
#define KEPT(m, i) ((uint64_t)((m) >> i & 1) * i << 8 * count_bits((m) & ((1 << i) - 1)))
#define KEPT_1(m) KEPT(m, 1) | KEPT(m, 2) | KEPT(m, 3) | KEPT(m, 4) | KEPT(m, 5) | KEPT(m, 6) | KEPT(m, 7)
#define KEPT_4(m) KEPT_1(m), KEPT_1(m + 1), KEPT_1(m + 2), KEPT_1(m + 3)
#define KEPT_16(m) KEPT_4(m), KEPT_4(m + 4), KEPT_4(m + 8), KEPT_4(m + 12)
#define KEPT_64(m) KEPT_16(m), KEPT_16(m + 16), KEPT_16(m + 32), KEPT_16(m + 48)
static const uint64_t KEPT_LANES[256] = {KEPT_64(0), KEPT_64(64), KEPT_64(128), KEPT_64(192)};
#define store_kept(to, v, bits) (*(ints *)(to) = (ints)_mm256_permutevar8x32_epi32((x86_ints)(v), _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(KEPT_LANES + (bits))))))
#define FOLD_HALVES(v, pick) v = pick(v, (__typeof__(v))_mm256_permute4x64_epi64((x86_ints)v, 0x4E))
#define SWAPPED(v, by) ((__typeof__(v)){v[by], v[1 ^ by], v[2 ^ by], v[3 ^ by], v[4 ^ by], v[5 ^ by], v[6 ^ by], v[7 ^ by]})
#else
#define LANE_NUMBERS ((ints){0, 1, 2, 3})
#define gather_words(...) ((ints){GATHER_FOUR(0, __VA_ARGS__)})
#define widen_keys(p) ((ints){(p)[0], (p)[0], (p)[1], (p)[1]})
#define add_quad(to, from) (add_pair(to, from), add_pair((to) + 2, (from) + 2))
#if defined(NEON)
#define larger_ints(a, b) ((ints)vmaxq_s32((int32x4_t)(a), (int32x4_t)(b)))
#define smaller_ints(a, b) ((ints)vminq_s32((int32x4_t)(a), (int32x4_t)(b)))
#else
#define larger_ints(a, b) if_greater(a, b, a, b)
#define smaller_ints(a, b) if_greater(a, b, b, a)
#endif
#define LOAD_RECORDS(p) ({ floats record; memcpy(&record, (p)[0], 16); record; })
#define advance_pointers(p, steps) ((p)[0] += (steps)[0], (p)[1] += (steps)[1], (p)[2] += (steps)[2], (p)[3] += (steps)[3])
#define firsts_of(p) ((doubles){(p)[0][0], (p)[1][0]})
#define seconds_of(p) ((doubles){(p)[0][1], (p)[1][1]})
static inline void store_kept(int32_t *to, ints v, unsigned bits) { for (int i = 0; i < 4; to += bits >> i++ & 1) *to = v[i]; }
#define FOLD_HALVES(v, pick)
#define SWAPPED(v, by) ((__typeof__(v)){v[by], v[1 ^ by], v[2 ^ by], v[3 ^ by]})
#endif

#define FOLD(v, pick) FOLD_HALVES(v, pick); v = pick(v, SWAPPED(v, 2)); v = pick(v, SWAPPED(v, 1))
#define PLUS(a, b) ((a) + (b))
static inline int32_t total_int(ints v) { FOLD(v, PLUS); return v[0]; }
#if defined(NEON)
#define largest_int(v) vmaxvq_s32((int32x4_t)(v))
#define smallest_int(v) vminvq_s32((int32x4_t)(v))
#else
static inline int32_t largest_int(ints v) { FOLD(v, larger_ints); return v[0]; }
static inline int32_t smallest_int(ints v) { FOLD(v, smaller_ints); return v[0]; }
#endif

#if defined(__SSE2__)
#define larger_floats(a, b) ((floats)X86(max_ps)(a, b))
#define larger_doubles(a, b) ((doubles)X86(max_pd)(a, b))
#define smaller_floats(a, b) ((floats)X86(min_ps)(b, a))
#define smaller_doubles(a, b) ((doubles)X86(min_pd)(b, a))
/* Written with operators, GCC makes this a blend with zero. */
#define unless_greater(a, b, x) ((__typeof__(x))X86(andnot_ps)((floats)((a) > (b)), (floats)(x)))
#define lane_bits(mask) ((unsigned)X86(movemask_ps)((floats)(mask)))
#define wide_lane_bits(mask) ((unsigned)X86(movemask_pd)((doubles)(mask)))
#define PAIR_UP(half, a, b) X86(unpack##half##_ps)(a, b)
#else
#define PAIR_UP(half, a, b) PAIR_UP_##half(a, b)
/* NEON's own maximum and minimum treat NaN and the two zeros otherwise than x86's do. */
#define larger_floats(a, b) if_greater(a, b, a, b)
#define larger_doubles larger_floats
#define smaller_floats(a, b) if_greater(a, b, b, a)
#define smaller_doubles smaller_floats
#define unless_greater(a, b, x) ((__typeof__(x))(~((a) > (b)) & (ints)(x)))
#if defined(NEON)
#define PAIR_UP_lo(a, b) ((floats)vzip1q_f32((float32x4_t)(a), (float32x4_t)(b)))
#define PAIR_UP_hi(a, b) ((floats)vzip2q_f32((float32x4_t)(a), (float32x4_t)(b)))
#define lane_bits(mask) vaddvq_u32((uint32x4_t)((ints)(mask) & (ints){1, 2, 4, 8}))
#define wide_lane_bits(mask) vaddvq_u32((uint32x4_t)((ints)(mask) & (ints){1, 0, 2, 0}))
#else
#define PAIR_UP_lo(a, b) ((floats){(a)[0], (b)[0], (a)[1], (b)[1]})
#define PAIR_UP_hi(a, b) ((floats){(a)[2], (b)[2], (a)[3], (b)[3]})
static inline unsigned lane_bits(ints m) { m &= (ints){1, 2, 4, 8}; return m[0] | m[1] | m[2] | m[3]; }
#define wide_lane_bits(mask) ((lane_bits((ints)(mask)) >> 1) & 3)
#endif
#endif
static inline float largest_float(floats v) { FOLD(v, larger_floats); return v[0]; }
#define lanes_at_least(a, b) lane_bits((a) >= (b))
#define lanes_equal(a, b) lane_bits((a) == (b))
#define wide_lanes_at_least(a, b) wide_lane_bits((a) >= (b))

static inline void transpose_records(const void *const *records, ints *words) {
    floats a = LOAD_RECORDS(records), b = LOAD_RECORDS(records + 1);
    floats c = LOAD_RECORDS(records + 2), d = LOAD_RECORDS(records + 3);
    floats low_ac = PAIR_UP(lo, a, c), low_bd = PAIR_UP(lo, b, d);
    floats high_ac = PAIR_UP(hi, a, c), high_bd = PAIR_UP(hi, b, d);
    words[0] = (ints)PAIR_UP(lo, low_ac, low_bd), words[1] = (ints)PAIR_UP(hi, low_ac, low_bd);
    words[2] = (ints)PAIR_UP(lo, high_ac, high_bd), words[3] = (ints)PAIR_UP(hi, high_ac, high_bd);
}

static inline void transpose_pairs(const void *const *records, ints *words) {
#if LANES == 8
#define PAIR_AT(i) (__m256d)_mm256_set1_epi64x(({ int64_t pair; memcpy(&pair, records[i], 8); pair; }))
#define TWO_PAIRS(i) _mm256_blend_pd(PAIR_AT(i), PAIR_AT(i + 1), 10)
    __m256 a = (__m256)_mm256_blend_pd(TWO_PAIRS(0), TWO_PAIRS(4), 12);
    __m256 b = (__m256)_mm256_blend_pd(TWO_PAIRS(2), TWO_PAIRS(6), 12);
    words[0] = (ints)_mm256_shuffle_ps(a, b, 0x88), words[1] = (ints)_mm256_shuffle_ps(a, b, 0xDD);
#else
#define PAIR_AT(i) ({ uint64_t pair; memcpy(&pair, records[i], 8); pair; })
    floats a = (floats)(double_bits){PAIR_AT(0), PAIR_AT(2)}, b = (floats)(double_bits){PAIR_AT(1), PAIR_AT(3)};
    floats low = PAIR_UP(lo, a, b), high = PAIR_UP(hi, a, b);
    words[0] = (ints)(double_bits){((double_bits)low)[0], ((double_bits)high)[0]};
    words[1] = (ints)(double_bits){((double_bits)low)[1], ((double_bits)high)[1]};
#endif
}


#else /* Plain C, for MSVC. FASTFOREST_PLAIN_C lets other compilers check it. */

#define LANES 1
#define WIDE_LANES 1
#define LANE_NUMBERS 0
typedef float floats;
typedef double doubles;
typedef int32_t ints;
typedef uint32_t int_bits;
typedef uint64_t double_bits;
typedef struct { double entries[2]; } double_pair;

#define all_floats(x) ((float)(x))
#define all_doubles(x) ((double)(x))
#define all_ints(x) ((int32_t)(x))
#define if_greater(a, b, x, y) ((a) > (b) ? (x) : (y))
#define if_equal(a, b, x, y) ((a) == (b) ? (x) : (y))
#define unless_greater(a, b, x) ((a) > (b) ? 0 : (x))
#define pair_of(first, second) ((double_pair){{first, second}})
#define pair_sum(a, b) pair_of((a).entries[0] + (b).entries[0], (a).entries[1] + (b).entries[1])
#define firsts_of(p) ((p)->entries[0])
#define seconds_of(p) ((p)->entries[1])
#define store_kept(to, v, bits) (*(to) = (v))
#define add_pair(to, from) ((to)[0] += (from)[0], (to)[1] += (from)[1])
#define add_quad(to, from) (add_pair(to, from), add_pair((to) + 2, (from) + 2))
#define stay_scalar() ((void)0)
#define prefetch(address) ((void)0)
#define widen_keys(p) (*(p))
#define advance_pointers(p, steps) (*(p) += (steps))
#define transpose_records(records, words) memcpy(words, *(records), 16)
#define transpose_pairs(records, words) memcpy(words, *(records), 8)
#define gather_words(base, indices, step, scale) word_at((base) + (size_t)*(indices) * (scale))
#define larger_floats(a, b) if_greater(a, b, a, b)
#define larger_doubles larger_floats
#define larger_ints larger_floats
#define smaller_floats(a, b) if_greater(a, b, b, a)
#define smaller_doubles smaller_floats
#define smaller_ints smaller_floats
#define largest_float(v) (v)
#define largest_int(v) (v)
#define total_int(v) (v)
#define floats_of(v) ((float)(v))
#define smallest_int(v) (v)
#define lanes_at_least(a, b) ((unsigned)((a) >= (b)))
#define lanes_equal(a, b) ((unsigned)((a) == (b)))
#define wide_lanes_at_least lanes_at_least
static inline int lowest_bit(uint64_t x) { int n = 0; for (; !(x & 1); x >>= 1) n++; return n; }
static inline int count_bits(unsigned x) { int n = 0; for (; x; x &= x - 1) n++; return n; }
static inline float as_floats(int32_t word) { float x; memcpy(&x, &word, 4); return x; }
static inline double_bits bits_of(double x) { double_bits b; memcpy(&b, &x, 8); return b; }
static inline double from_bits(double_bits b) { double x; memcpy(&x, &b, 8); return x; }
static inline int bit_length(uint32_t x) { int n = 0; for (; x; x >>= 1) n++; return n; }

#endif

#if LANES < 8
#define set_quad(to, a, b, c, d) (*(double_pair *)(to) = pair_of(a, b), ((double_pair *)(to))[1] = pair_of(c, d))
#endif
static inline doubles square_roots(doubles v) {
    double each[WIDE_LANES];
    memcpy(each, &v, sizeof v);
    for (int i = 0; i < WIDE_LANES; i++) each[i] = sqrt(each[i]);
    memcpy(&v, each, sizeof v);
    return v;
}
#define word_from(low, high, bit) ((ints)((int_bits)(low) >> (bit) | (int_bits)(high) << 1 << (31 - (bit))))

#if defined(__GNUC__) && defined(__x86_64__)
#include <cpuid.h>
/* Whether all of the AVX2 build's instructions run. `__builtin_cpu_supports` would need a symbol
 * from the compiler's runtime library, which not every toolchain links. */
static inline int cpu_has_avx2(void) {
    const unsigned basic = bit_OSXSAVE | bit_AVX | bit_POPCNT, extended = bit_AVX2 | bit_BMI | bit_BMI2;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basic) != basic) return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & 6) != 6) return 0; /* the system does not save the wide registers */
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & extended) == extended;
}
#else
#define cpu_has_avx2() 0
#endif

#endif

/* The kernel language's functions, and the 16-bit formats. All are free of branches that a
 * compiler could not turn into vector selects. */

#ifndef OG_ARITHMETIC_H
#define OG_ARITHMETIC_H

#include <math.h>
#include <string.h>

#include "runtime.h"

#define OG_INFINITY ((double)INFINITY)

/* MinGW's sqrt rounds twice, on the x87 unit. Only these two settings keep it from being called. */
#if defined(__MINGW32__) && defined(OG_X86) && \
    !(defined(__OPTIMIZE__) && defined(__NO_MATH_ERRNO__))
#include <emmintrin.h>
OG_INLINE double og_sqrt(double x) {
  return _mm_cvtsd_f64(_mm_sqrt_sd(_mm_setzero_pd(), _mm_set_sd(x)));
}
#define sqrt(x) og_sqrt(x)
#endif

/* Defines each function for one type. As in <math.h>, the float version's name ends in f. */
#define OG_DEFINE_FUNCTIONS(real, f)                                                              \
  OG_INLINE bool og_isnan##f(real x) { return x != x; }                                           \
  OG_INLINE bool og_isfinite##f(real x) { return fabs##f(x) < (real)INFINITY; }                   \
  OG_INLINE real og_min##f(real a, real b) { return b != b ? b : b < a ? b : a; }                 \
  OG_INLINE real og_max##f(real a, real b) { return b != b ? b : b > a ? b : a; }                 \
  OG_INLINE real og_clip##f(real x, real lo, real hi) { return og_min##f(og_max##f(x, lo), hi); } \
  OG_INLINE real og_sign##f(real x) { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; }           \
  OG_INLINE real og_powi##f(real base, double exponent) {                                         \
    real result = 1;                                                                              \
    for (uint64_t bits = og_exponent_bits(exponent); bits; bits >>= 1, base *= base) {            \
      if (bits & 1) result *= base;                                                               \
    }                                                                                             \
    return exponent < 0 ? 1 / result : result;                                                    \
  }

/* From 2**63 on, an exponent is even and every power is 0, 1 or infinite. */
OG_INLINE uint64_t og_exponent_bits(double exponent) {
  return fabs(exponent) < 0x1p63 ? (uint64_t)(int64_t)fabs(exponent) : (uint64_t)1 << 63;
}

OG_DEFINE_FUNCTIONS(float, f)
OG_DEFINE_FUNCTIONS(double, )

OG_INLINE uint32_t og_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

OG_INLINE float og_from_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

OG_INLINE float og_from_bfloat16(uint16_t x) { return og_from_bits((uint32_t)x << 16); }

/* The float nearest to x that bfloat16 can hold, in the upper 16 bits. */
OG_INLINE uint32_t og_bfloat16_bits(float x) {
  const uint32_t bits = og_bits(x);
  return (bits + 0x7FFFu + (bits >> 16 & 1)) | (x != x ? 0xFFFFFFFFu : 0);
}

OG_INLINE uint16_t og_to_bfloat16(float x) { return (uint16_t)(og_bfloat16_bits(x) >> 16); }

/* One of the two bfloat16 values in a word, and the reverse. */
OG_INLINE float og_unpack(uint32_t pair, int upper) {
  return og_from_bits(upper ? pair & 0xFFFF0000u : pair << 16);
}

OG_INLINE uint32_t og_pack(float x, int upper) {
  return upper ? og_bfloat16_bits(x) & 0xFFFF0000u : og_bfloat16_bits(x) >> 16;
}

OG_INLINE float og_from_float16(uint16_t x) {
  const uint32_t size = x & 0x7FFFu, sign = (x & 0x8000u) << 16;
  const uint32_t normal = (size << 13) + (size >= 0x7C00u ? 224u << 23 : 112u << 23);
  const uint32_t subnormal = og_bits((float)(int32_t)size * 0x1p-24f);
  return og_from_bits(sign | (size < 0x400u ? subnormal : normal));
}

/* The float nearest to x that float16 can hold. Adding a power of two whose last place is
 * float16's last place at x makes the processor do the rounding. */
OG_INLINE float og_nearest_float16(float x) {
  const float size = fabsf(x), power = og_from_bits(og_bits(x) & 0x7F800000u);
  const float shift = (power < 0x1p-14f ? 0x1p-14f : power) * 0x1p13f;
  const float rounded = size >= 65520.0f ? INFINITY : size + shift - shift;
  return og_from_bits(og_bits(rounded) | (og_bits(x) & 0x80000000u));
}

OG_INLINE uint16_t og_to_float16(float x) {
  const float size = fabsf(og_nearest_float16(x));
  const uint32_t normal = (og_bits(size) >> 13) - (112u << 10);
  const uint32_t subnormal = og_bits(size + 0.5f) & 0x3FFu;
  const uint32_t special = size != size ? 0x7E00u : 0x7C00u;
  const uint32_t bits = size < 0x1p-14f ? subnormal : size <= 65504.0f ? normal : special;
  return (uint16_t)(bits | (og_bits(x) >> 16 & 0x8000u));
}

/* x rounded to odd: rounding that again, to 16 bits, equals rounding x once. */
OG_INLINE float og_odd_float(double x) {
  const float nearest = (float)x;
  const uint32_t toward_zero = og_bits(nearest) - (fabs((double)nearest) > fabs(x));
  return og_from_bits(toward_zero | ((double)nearest != x));
}

OG_INLINE float og_round_likef(float x, og_dtype dtype) {
  const float half = og_nearest_float16(x), brain = og_from_bits(og_bfloat16_bits(x) & 0xFFFF0000u);
  /* Masks, because GCC does not vectorise a loop that branches on the dtype. */
  const uint32_t if_half = 0u - (dtype == OG_FLOAT16), if_brain = 0u - (dtype == OG_BFLOAT16);
  return og_from_bits((og_bits(half) & if_half) | (og_bits(brain) & if_brain) |
                      (og_bits(x) & ~(if_half | if_brain)));
}

OG_INLINE double og_round_like(double x, og_dtype dtype) {
  const float narrow = dtype == OG_FLOAT32 ? (float)x : og_round_likef(og_odd_float(x), dtype);
  return dtype == OG_FLOAT64 ? x : (double)narrow;
}

#endif

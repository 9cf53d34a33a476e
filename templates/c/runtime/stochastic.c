/* A magnitude is cut off 16 bits below the dtype's last place. Adding 16 random bits then carries
 * into the last place with just the probability that makes up for what is dropped.
 *
 * Beyond the dtype's largest number there is no neighbour above, so a value rounds to nearest. */

#include "stochastic.h"

#include "arithmetic.h"

enum { HALF = 0x8000 };

/* bfloat16 is the upper half of a float, so all this is one addition. */
OG_INLINE uint16_t float_to_bfloat16(float x, uint32_t random) {
  const uint32_t sum = og_bitsf(x) + (fabsf(x) <= 0x1.FEp127f ? random : HALF);
  return (uint16_t)((x != x ? 0xFFFFFFFFu : sum) >> 16);
}

/* Defines a function that rounds a `real` to a multiple of a dtype's last place. */
#define ROUNDER(name, real, integer, f, exponent_mask)                                  \
  OG_INLINE real name(real x, uint32_t random, real eps, real tiny, real max) {         \
    const real size = fabs##f(x) <= max ? fabs##f(x) : 0;                               \
    const real power = og_from_bits##f(og_bits##f(size) & exponent_mask);               \
    const real place = (power < tiny ? tiny : power) * eps;                             \
    const integer places = ((integer)(size / place * 0x1p16f) + (integer)random) >> 16; \
    return fabs##f(x) <= max ? copysign##f((real)places * place, x) : x;                \
  }

ROUNDER(round_float, float, int32_t, f, 0x7F800000u)
ROUNDER(round_double, double, int64_t, , UINT64_C(0x7FF0000000000000))

OG_INLINE uint16_t float_to_float16(float x, uint32_t random) {
  return og_to_float16(round_float(x, random, 0x1p-10f, 0x1p-14f, 0x1.FFCp15f));
}

OG_INLINE uint16_t double_to_float16(double x, uint32_t random) {
  return og_to_float16(og_odd_float(round_double(x, random, 0x1p-10, 0x1p-14, 0x1.FFCp15)));
}

OG_INLINE uint16_t double_to_bfloat16(double x, uint32_t random) {
  return og_to_bfloat16(og_odd_float(round_double(x, random, 0x1p-7, 0x1p-126, 0x1.FEp127)));
}

OG_INLINE float double_to_float(double x, uint32_t random) {
  return (float)round_double(x, random, 0x1p-23, 0x1p-126, 0x1.FFFFFEp127);
}

/* Defines the converter that applies `name` to each value, for an instruction set. */
#define CONVERTER(name, variant, target, to_type, from_type)                                     \
  target static void name##variant(void *to, const void *from, int64_t blocks, og_noise noise) { \
    to_type *lower = to;                                                                         \
    const from_type *in = from;                                                                  \
    for (; blocks > 0; --blocks, lower += OG_BLOCK, in += OG_BLOCK) {                            \
      to_type *upper = lower + OG_WORDS_PER_BLOCK;                                               \
      OG_INDEPENDENT                                                                             \
      for (uint32_t i = 0; i < OG_WORDS_PER_BLOCK; ++i) {                                        \
        const uint32_t word = og_noise_word(noise, i);                                           \
        lower[i] = name(in[i], word & 0xFFFFu);                                                  \
        upper[i] = name(in[i + OG_WORDS_PER_BLOCK], word >> 16);                                 \
      }                                                                                          \
      noise.counter += OG_WORDS_PER_BLOCK;                                                       \
    }                                                                                            \
  }

OG_FOR_EACH_ISA(CONVERTER, float_to_bfloat16, uint16_t, float)
OG_FOR_EACH_ISA(CONVERTER, float_to_float16, uint16_t, float)
CONVERTER(double_to_bfloat16, _baseline, , uint16_t, double)
CONVERTER(double_to_float16, _baseline, , uint16_t, double)
CONVERTER(double_to_float, _baseline, , float, double)

og_stochastic_converter *og_stochastic_narrower(og_dtype dtype, og_dtype precision, og_isa isa) {
  static og_stochastic_converter *const to_bfloat16[] = OG_VARIANTS(float_to_bfloat16, avx512);
  static og_stochastic_converter *const to_float16[] = OG_VARIANTS(float_to_float16, avx512);
  const bool wide = precision == OG_FLOAT64;
  if (dtype == OG_FLOAT16) return wide ? double_to_float16_baseline : to_float16[isa];
  if (dtype == OG_BFLOAT16) return wide ? double_to_bfloat16_baseline : to_bfloat16[isa];
  return double_to_float_baseline;
}

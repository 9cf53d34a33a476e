#include "convert.h"

#include "kernel.h"

#if defined(OG_AVX2)
#include <immintrin.h>
#elif defined(OG_NEON)
#include <arm_neon.h>
#endif

/* Defines a converter that applies `expression` to each x. */
#define CONVERTER(name, to_type, from_type, expression)         \
  static void name(void *to, const void *from, int64_t count) { \
    OG_INDEPENDENT                                              \
    for (int64_t i = 0; i < count; ++i) {                       \
      const from_type x = ((const from_type *)from)[i];         \
      ((to_type *)to)[i] = expression;                          \
    }                                                           \
  }

CONVERTER(float16_to_float, float, uint16_t, og_from_float16(x))
CONVERTER(float_to_float16, uint16_t, float, og_to_float16(x))
CONVERTER(bfloat16_to_float, float, uint16_t, og_from_bfloat16(x))
CONVERTER(float_to_bfloat16, uint16_t, float, og_to_bfloat16(x))
CONVERTER(float16_to_double, double, uint16_t, (double)og_from_float16(x))
CONVERTER(double_to_float16, uint16_t, double, og_to_float16(og_odd_float(x)))
CONVERTER(bfloat16_to_double, double, uint16_t, (double)og_from_bfloat16(x))
CONVERTER(double_to_bfloat16, uint16_t, double, og_to_bfloat16(og_odd_float(x)))
CONVERTER(float_to_double, double, float, (double)x)
CONVERTER(double_to_float, float, double, (float)x)

/* Defines a converter that runs `statement` on `width` values at a time, from `in` to `out`, and
 * leaves the rest to `tail`. */
#define VECTOR_CONVERTER(name, tail, to_type, from_type, width, statement)               \
  static void name(void *to, const void *from, int64_t count) {                          \
    to_type *out = to;                                                                   \
    const from_type *in = from;                                                          \
    for (; count >= (width); count -= (width), in += (width), out += (width)) statement; \
    if (count) tail(out, in, count);                                                     \
  }

#if defined(OG_AVX2)

OG_AVX2 OG_INLINE __m128i load_halves(const uint16_t *from) {
  return _mm_loadu_si128((const __m128i *)(const void *)from);
}

OG_AVX2 OG_INLINE __m256 widen_bfloat16(__m128i x) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(x), 16));
}

/* og_to_bfloat16 of 8 floats, each in the lower half of its lane. */
OG_AVX2 OG_INLINE __m256i round_bfloat16(const float *from) {
  const __m256 x = _mm256_loadu_ps(from);
  const __m256i bits = _mm256_castps_si256(x);
  const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  const __m256i sum = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)), odd);
  const __m256i nan = _mm256_castps_si256(_mm256_cmp_ps(x, x, _CMP_UNORD_Q)); /* All ones. */
  return _mm256_srli_epi32(_mm256_or_si256(sum, nan), 16);
}

OG_AVX2 OG_INLINE __m256i narrow_bfloat16(const float *from) {
  const __m256i packed = _mm256_packus_epi32(round_bfloat16(from), round_bfloat16(from + 8));
  return _mm256_permute4x64_epi64(packed, 0xD8); /* Packing works within 128-bit halves. */
}

OG_AVX2 VECTOR_CONVERTER(float16_to_float_avx2, float16_to_float, float, uint16_t, 8,
                         _mm256_storeu_ps(out, _mm256_cvtph_ps(load_halves(in))))
OG_AVX2 VECTOR_CONVERTER(float_to_float16_avx2, float_to_float16, uint16_t, float, 8,
                         _mm_storeu_si128((__m128i *)(void *)out,
                                          _mm256_cvtps_ph(_mm256_loadu_ps(in), 0)))
OG_AVX2 VECTOR_CONVERTER(bfloat16_to_float_avx2, bfloat16_to_float, float, uint16_t, 8,
                         _mm256_storeu_ps(out, widen_bfloat16(load_halves(in))))
OG_AVX2 VECTOR_CONVERTER(float_to_bfloat16_avx2, float_to_bfloat16, uint16_t, float, 16,
                         _mm256_storeu_si256((__m256i *)(void *)out, narrow_bfloat16(in)))

#define FLOAT16(name) (isa >= OG_ISA_AVX2 ? name##_avx2 : name)
#define BFLOAT16(name) FLOAT16(name)

#elif defined(OG_NEON)

VECTOR_CONVERTER(float16_to_float_neon, float16_to_float, float, uint16_t, 4,
                 vst1q_f32(out, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(in)))))
VECTOR_CONVERTER(float_to_float16_neon, float_to_float16, uint16_t, float, 4,
                 vst1_u16(out, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(in)))))

#define FLOAT16(name) ((void)isa, name##_neon)
#define BFLOAT16(name) name

#else

#define FLOAT16(name) ((void)isa, name)
#define BFLOAT16(name) name

#endif

og_converter *og_widener(og_dtype dtype, og_dtype precision, og_isa isa) {
  const bool wide = precision == OG_FLOAT64;
  if (dtype == OG_FLOAT16) return wide ? float16_to_double : FLOAT16(float16_to_float);
  if (dtype == OG_BFLOAT16) return wide ? bfloat16_to_double : BFLOAT16(bfloat16_to_float);
  return float_to_double;
}

og_converter *og_narrower(og_dtype dtype, og_dtype precision, og_isa isa) {
  const bool wide = precision == OG_FLOAT64;
  if (dtype == OG_FLOAT16) return wide ? double_to_float16 : FLOAT16(float_to_float16);
  if (dtype == OG_BFLOAT16) return wide ? double_to_bfloat16 : BFLOAT16(float_to_bfloat16);
  return double_to_float;
}

/* One value of any dtype. It is copied as bytes, since its tensor may lie at any address.
 * The switches below have no default, so that the compiler points at them if a dtype is added. */
typedef union {
  uint16_t half;
  float float32;
  double float64;
  int8_t int8;
  int16_t int16;
  int32_t int32;
  int64_t int64;
  uint8_t uint8;
} element;

double og_value(const og_entry *entry, int32_t tensor) {
  const void *from = og_row_address(entry->plan, entry->index, tensor);
  if (!from) return 0; /* It is absent, or there are no entries. */
  const og_dtype dtype = og_entry_dtype(entry, tensor);
  element x;
  memcpy(&x, from, og_dtype_size(dtype));
  switch (dtype) {
    case OG_FLOAT16: return (double)og_from_float16(x.half);
    case OG_BFLOAT16: return (double)og_from_bfloat16(x.half);
    case OG_FLOAT32: return (double)x.float32;
    case OG_FLOAT64: return x.float64;
    case OG_INT8: return x.int8;
    case OG_INT16: return x.int16;
    case OG_INT32: return x.int32;
    case OG_INT64: return (double)x.int64;
    case OG_UINT8:
    case OG_BOOL:
    case OG_ANY_DTYPE: break;
  }
  return x.uint8;
}

void og_store_value(void *to, og_dtype dtype, double value) {
  element x;
  switch (dtype) {
    case OG_FLOAT16: double_to_float16(&x.half, &value, 1); break;
    case OG_BFLOAT16: double_to_bfloat16(&x.half, &value, 1); break;
    case OG_FLOAT32: x.float32 = (float)value; break;
    case OG_FLOAT64: x.float64 = value; break;
    case OG_INT16: x.int16 = value != 0; break;
    case OG_INT32: x.int32 = value != 0; break;
    case OG_INT64: x.int64 = value != 0; break;
    case OG_INT8:
    case OG_UINT8:
    case OG_BOOL:
    case OG_ANY_DTYPE: x.uint8 = value != 0; break;
  }
  memcpy(to, &x, og_dtype_size(dtype));
}

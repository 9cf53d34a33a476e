/* Prints each function's worst error over every float, in units in the last place. The C library's
 * doubles are the reference: they are 2**29 times as precise. pow gets an exponent for each base,
 * so that its results cover their whole range, and tries one block of bases in 61. */

#include <stdio.h>

#include "runtime/functions.h"

enum { BLOCK = 4096 };

static double ulps(float found, double exact) {
  if (exact != exact || found != found) return exact != exact && found != found ? 0 : INFINITY;
  if (!signbit(found) != !signbit(exact)) return INFINITY;
  if (isinf(found)) return found == (float)exact ? 0 : INFINITY;
  const double power = og_from_bits(og_bits(exact) & 0x7FF0000000000000u);
  return fabs(found - exact) / (power > 0x1p-126 ? power : 0x1p-126) * 0x1p23;
}

static float exponent_for(float x) {
  const double share = (og_bitsf(x) * 2654435761u) * 0x1p-32;
  const float y = (float)((share * 196 - 106) / log(fabs(x)));
  return x < 0 ? floorf(y) : y;
}

#define SWEEP(name, step, exponent, ours, exact)                     \
  do {                                                               \
    double worst = 0;                                                \
    _Pragma("omp parallel for schedule(dynamic) reduction(max : worst)") \
    for (int64_t start = 0; start < INT64_C(1) << 32; start += step * BLOCK) { \
      float ys[BLOCK], found[BLOCK];                                 \
      for (int i = 0; i < BLOCK; ++i) ys[i] = exponent;              \
      for (int i = 0; i < BLOCK; ++i) {                              \
        const float x = og_from_bitsf((uint32_t)(start + i));        \
        found[i] = ours;                                             \
      }                                                              \
      for (int i = 0; i < BLOCK; ++i) {                              \
        const double x = og_from_bitsf((uint32_t)(start + i));       \
        const double error = ulps(found[i], exact);                  \
        worst = error > worst ? error : worst;                       \
      }                                                              \
    }                                                                \
    printf("%s %.4f\n", name, worst);                                \
    fflush(stdout);                                                  \
  } while (0)

int main(void) {
  SWEEP("erf", 1, 0, og_erff(x), erf(x));
  SWEEP("sigmoid", 1, 0, og_sigmoidf(x), 1 / (1 + exp(-x)));
  SWEEP("exp", 1, 0, og_expf(x), exp(x));
  SWEEP("expm1", 1, 0, og_expm1f(x), expm1(x));
  SWEEP("tanh", 1, 0, og_tanhf(x), tanh(x));
  SWEEP("log", 1, 0, og_logf(x), log(x));
  SWEEP("log1p", 1, 0, og_log1pf(x), log1p(x));
  SWEEP("rsqrt", 1, 0, og_rsqrtf(x), 1 / sqrt(x));
  SWEEP("floor", 1, 0, og_floorf(x), floor(x));
  SWEEP("pow", 61, exponent_for(og_from_bitsf((uint32_t)(start + i))), og_powf(x, ys[i]), pow(x, ys[i]));
  return 0;
}

/* Stores that round up or down at random, and so are right on average. */

#ifndef OG_STOCHASTIC_H
#define OG_STOCHASTIC_H

#include "noise.h"
#include "runtime.h"

#define og_stochastic_narrower OG_PRIVATE(stochastic_narrower)

/* Rounds `blocks` times OG_BLOCK values. */
typedef void og_stochastic_converter(void *to, const void *from, int64_t blocks, og_noise noise);

/* To `dtype` from `precision`, which is wider and either OG_FLOAT32 or OG_FLOAT64. */
og_stochastic_converter *og_stochastic_narrower(og_dtype dtype, og_dtype precision, og_isa isa);

#endif

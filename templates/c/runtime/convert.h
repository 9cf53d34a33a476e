/* Moves values between a tensor's dtype and a loop's precision. */

#ifndef OG_CONVERT_H
#define OG_CONVERT_H

#include "runtime.h"

#define og_narrower OG_PRIVATE(narrower)
#define og_store_value OG_PRIVATE(store_value)
#define og_widener OG_PRIVATE(widener)

typedef void og_converter(void *to, const void *from, int64_t count);

/* From `dtype` to `precision`, which is wider and either OG_FLOAT32 or OG_FLOAT64, and back. */
og_converter *og_widener(og_dtype dtype, og_dtype precision, og_isa isa);
og_converter *og_narrower(og_dtype dtype, og_dtype precision, og_isa isa);

/* Stores one value. An integer dtype is only ever given 0 or 1. */
void og_store_value(void *to, og_dtype dtype, double value);

#endif

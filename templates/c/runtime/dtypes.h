/* Finds the dtype combination of each entry, or says why there is none. */

#ifndef OG_DTYPES_H
#define OG_DTYPES_H

#include "call.h"

#define og_check_dtype OG_PRIVATE(check_dtype)
#define og_dtype_of OG_PRIVATE(dtype_of)
#define og_dtype_size OG_PRIVATE(dtype_size)
#define og_pick_combination OG_PRIVATE(pick_combination)

og_dtype og_dtype_of(const og_tensor *tensor); /* OG_ANY_DTYPE if it is none of ours. */
size_t og_dtype_size(og_dtype dtype);
og_status og_check_dtype(const og_plan *plan, int32_t field, int64_t entry,
                         const og_tensor *tensor);
/* `combination` comes in as a guess and goes out as the answer. */
og_status og_pick_combination(const og_plan *plan, int64_t entry, int64_t *combination);

#endif

/* Named axes: checks the tensors against their declared shapes, and finds each axis's size. */

#ifndef OG_SHAPES_H
#define OG_SHAPES_H

#include "call.h"

#define og_axis_size OG_PRIVATE(axis_size)
#define og_check_named_shapes OG_PRIVATE(check_named_shapes)

og_status og_check_named_shapes(const og_plan *plan);

/* `axis` counts in the operator's `axis_names`. For "..." this is a product of sizes. */
int64_t og_axis_size(const og_plan *plan, int64_t entry, int32_t axis);

#endif

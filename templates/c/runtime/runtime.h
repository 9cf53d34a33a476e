/* The part of the library that is the same for every operator.
 *
 * An operator is a constant og_op. A call becomes a plan: the arguments are checked, dtypes are
 * picked, and a table gets one row per entry. The CPU runs that table; CUDA uploads it.
 *
 * No file calls one that calls it back. Each header renames its functions with OG_PRIVATE, so that
 * two generated libraries can be linked into one program. */

#ifndef OG_RUNTIME_H
#define OG_RUNTIME_H

#include "call.h"
#include "dtypes.h"
#include "errors.h"
#include "machine.h"
#include "overlap.h"
#include "plan.h"

#define og_is_given OG_PRIVATE(is_given)
#define og_param OG_PRIVATE(param)
#define og_run_on_cpu OG_PRIVATE(run_on_cpu)
#define og_value OG_PRIVATE(value)

og_status og_run_on_cpu(og_plan *plan);

#endif

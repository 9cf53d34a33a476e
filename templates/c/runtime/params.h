/* Checks parameters against their descriptions, and reads them for kernels. */

#ifndef OG_PARAMS_H
#define OG_PARAMS_H

#include "call.h"

#define og_check_params OG_PRIVATE(check_params)
#define og_next_change_of_params OG_PRIVATE(next_change_of_params)

og_status og_check_params(const og_plan *plan);
/* The first later entry whose parameters may differ from this one's, or else `plan->entries`. */
int64_t og_next_change_of_params(const og_plan *plan, int64_t entry);

#endif

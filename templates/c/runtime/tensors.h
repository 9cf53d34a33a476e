/* Checks a call's tensors: each on its own, then against the others of its entry. */

#ifndef OG_TENSORS_H
#define OG_TENSORS_H

#include "call.h"

#define og_check_tensors OG_PRIVATE(check_tensors)

/* Also sets the plan's `entries`, `device` and `all_plain`. */
og_status og_check_tensors(og_plan *plan);

#endif

/* Checks parameters against their descriptions, and reads them for kernels. */

#ifndef OG_PARAMS_H
#define OG_PARAMS_H

#include "call.h"

#define og_check_params OG_PRIVATE(check_params)

og_status og_check_params(const og_plan *plan);

#endif

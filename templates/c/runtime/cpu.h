/* Runs a plan's steps on the CPU, with threads over the chunks of all entries together. */

#ifndef OG_CPU_H
#define OG_CPU_H

#include "call.h"

#define og_run_on_cpu OG_PRIVATE(run_on_cpu)

og_status og_run_on_cpu(og_plan *plan);

#endif

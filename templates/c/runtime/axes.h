/* Runs a program on the CPU: large entries in turn, on all threads, and small ones side by side. */

#ifndef OG_AXES_H
#define OG_AXES_H

#include "program.h"

#define og_measure_program OG_PRIVATE(measure_program)
#define og_run_program OG_PRIVATE(run_program)

typedef struct {
  int32_t threads;
  size_t shared_size, scratch_size;
  char *shared;
  char *scratch; /* For each thread. */
} og_workspace;

/* Raises the workspace's sizes to what the step needs. */
og_status og_measure_program(const og_plan *plan, const og_step *step, og_workspace *space);
void og_run_program(const og_plan *plan, const og_step *step, const og_workspace *space);

#endif

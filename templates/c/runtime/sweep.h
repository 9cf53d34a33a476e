/* One thread's share of a pass over the elements. */

#ifndef OG_SWEEP_H
#define OG_SWEEP_H

#include "kernel.h"

#define og_scratch_size OG_PRIVATE(scratch_size)
#define og_sweep OG_PRIVATE(sweep)

typedef struct {
  const og_plan *plan;
  const og_step *step;
  og_isa isa;
  bool prefetches;
  double *partials; /* For each reduction, one result per chunk of the plan. */
} og_pass;

/* The bytes of scratch memory that each thread needs for `step`. */
size_t og_scratch_size(const og_plan *plan, const og_step *step);
/* Runs chunks `first` up to `end`, numbered through all entries. */
void og_sweep(const og_pass *pass, int64_t first, int64_t end, char *scratch);

#endif

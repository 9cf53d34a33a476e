/* Runs a plan's steps on the CPU, with threads over the chunks of all entries together. */

#include <stdlib.h>

#if defined(_OPENMP)
#include <omp.h>
#endif

#include "convert.h"
#include "fold.h"
#include "sweep.h"

enum {
  /* Enough that a thread which loses its core does not hold up the rest. */
  TASKS_PER_THREAD = 32
};

typedef struct {
  int32_t threads;
  size_t scratch_size;
  char *scratch;
  double *values; /* The chunks' results, or the entries' terms of a total. */
} workspace;

static void sweep_all(const og_pass *pass, const workspace *space) {
  const int64_t chunks = pass->plan->chunks;
#if defined(_OPENMP)
  if (space->threads > 1) {
    const int64_t per_task = (chunks - 1) / (space->threads * TASKS_PER_THREAD) + 1;
    const int tasks = (int)((chunks - 1) / per_task + 1);
#pragma omp parallel num_threads(space->threads)
    {
      char *scratch = space->scratch + (size_t)omp_get_thread_num() * space->scratch_size;
      const og_float_mode mode = og_enter_ieee();
      int task; /* OpenMP 2.0 wants an int, declared before the loop. */
#pragma omp for schedule(dynamic) nowait
      for (task = 0; task < tasks; ++task) {
        og_sweep(pass, task * per_task, og_lesser(chunks, (task + 1) * per_task), scratch);
      }
      og_leave_ieee(mode);
    }
    return;
  }
#endif
  og_sweep(pass, 0, chunks, space->scratch);
}

static void run_pass(og_plan *plan, const og_step *step, const workspace *space) {
  const og_pass pass = {plan, step, og_current_isa(), space->values};
  sweep_all(&pass, space);
  for (int32_t i = 0; i < step->reduction_count; ++i) {
    for (int64_t index = 0; index < plan->entries; ++index) {
      if (!og_entry_needs(plan, index, step)) continue;
      const int64_t *row = og_row(plan, index);
      const double *partials = space->values + i * plan->chunks + row[OG_FIRST_CHUNK];
      og_entry_at(plan, index).slots[step->reductions[i].slot] =
          og_fold(step->reductions[i].reducer, partials, og_chunks_in(row[OG_SIZE]));
    }
  }
}

static void run_total(og_plan *plan, const og_step *step, double *terms) {
  for (int64_t index = 0; index < plan->entries; ++index) {
    const og_entry entry = og_entry_at(plan, index);
    terms[index] = step->term(&entry);
  }
  const double total = og_fold(OG_SUM, terms, plan->entries);
  for (int64_t index = 0; index < plan->rows; ++index) {
    og_entry_at(plan, index).slots[step->slot] = total;
  }
}

/* All results are computed before any is stored, since one may be another's input. */
static void store_results(og_plan *plan) {
  const og_kernel *kernel = plan->op->kernel;
  for (int64_t index = 0; kernel->finish && index < plan->rows; ++index) {
    const og_entry entry = og_entry_at(plan, index);
    kernel->finish(&entry);
  }
  for (int32_t i = 0; i < kernel->result_count; ++i) {
    const og_result result = kernel->results[i];
    if (og_is_absent(plan, result.tensor)) continue;
    const bool per_call = plan->op->tensors[result.tensor].extent == OG_PER_CALL;
    for (int64_t index = 0; index < (per_call ? 1 : plan->entries); ++index) {
      og_store_value(og_row_address(plan, index, result.tensor),
                     og_row_dtype(plan, index, result.tensor),
                     og_entry_at(plan, index).slots[result.slot]);
    }
  }
}

/* All memory is taken before the first store, so that running out of it changes nothing. */
static og_status allocate(const og_plan *plan, workspace *space) {
  const og_kernel *kernel = plan->op->kernel;
  int32_t reductions = 0;
  *space = (workspace){.threads = plan->elements < OG_PARALLEL_ELEMENTS ? 1 : og_thread_count()};
  for (int32_t i = 0; i < kernel->step_count; ++i) {
    const size_t size = og_scratch_size(plan, &kernel->steps[i]);
    if (size > space->scratch_size) space->scratch_size = size;
    if (kernel->steps[i].reduction_count > reductions)
      reductions = kernel->steps[i].reduction_count;
  }
  space->scratch = og_allocate(plan->op, space->threads, space->scratch_size);
  space->values = og_allocate(plan->op, reductions * plan->chunks + plan->entries, sizeof(double));
  return space->scratch && space->values ? OG_OK : OG_OUT_OF_MEMORY;
}

og_status og_run_on_cpu(og_plan *plan) {
  const og_kernel *kernel = plan->op->kernel;
  workspace space;
  const og_status status = allocate(plan, &space);
  if (status == OG_OK) {
    const og_float_mode mode = og_enter_ieee();
    for (const og_step *step = kernel->steps; step && step < kernel->steps + kernel->step_count;
         ++step) {
      if (!og_plan_needs(plan, step)) continue;
      if (step->term) {
        run_total(plan, step, space.values);
      } else {
        run_pass(plan, step, &space);
      }
    }
    store_results(plan);
    og_leave_ieee(mode);
  }
  free(space.scratch);
  free(space.values);
  return status;
}

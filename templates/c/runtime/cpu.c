#include "cpu.h"

#include <stdlib.h>

#include "convert.h"
#include "fold.h"
#include "sweep.h"
#include "threads.h"

enum {
  /* Enough that a thread which loses its core does not hold up the rest. */
  TASKS_PER_THREAD = 64,
  /* A call that needs no more than this takes nothing from the heap. */
  STACK_BYTES = 16 * 1024
};

typedef struct {
  int32_t threads;
  size_t scratch_size;
  char *scratch;  /* For each thread. */
  double *values; /* The chunks' results, or the entries' terms of a total. */
} workspace;

/* A pass, cut into tasks. */
typedef struct {
  const og_pass *pass;
  const workspace *space;
  int64_t task_chunks;
} division;

static void sweep_task(const void *context, int32_t task, int32_t thread) {
  const division *it = context;
  const int64_t first = task * it->task_chunks;
  const og_float_mode mode = og_enter_ieee();
  og_sweep(it->pass, first, og_lesser(first + it->task_chunks, it->pass->plan->chunks),
           it->space->scratch + (size_t)thread * it->space->scratch_size);
  og_leave_ieee(mode);
}

static void sweep_all(const og_pass *pass, const workspace *space) {
  const int64_t chunks = pass->plan->chunks;
  if (space->threads == 1) {
    og_sweep(pass, 0, chunks, space->scratch);
    return;
  }
  const division work = {pass, space, (chunks - 1) / (space->threads * TASKS_PER_THREAD) + 1};
  og_run_tasks(sweep_task, &work, (int32_t)((chunks - 1) / work.task_chunks + 1), space->threads);
}

static void run_pass(og_plan *plan, const og_step *step, const workspace *space) {
  const bool prefetches = plan->elements > OG_CHUNK && og_prefetching_pays();
  const og_pass pass = {plan, step, og_current_isa(), prefetches, space->values};
  for (int64_t index = 0; step->prepare && index < plan->entries; ++index) {
    const og_entry entry = og_entry_at(plan, index);
    step->prepare(&entry);
  }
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

static void run_steps(og_plan *plan, const workspace *space) {
  const og_kernel *kernel = plan->op->kernel;
  for (int32_t i = 0; i < kernel->step_count; ++i) {
    const og_step *step = &kernel->steps[i];
    if (!og_plan_needs(plan, step)) continue;
    if (step->term) {
      run_total(plan, step, space->values);
    } else {
      run_pass(plan, step, space);
    }
  }
}

/* Sizes the workspace, and returns how many values it must hold. */
static int64_t measure(const og_plan *plan, workspace *space) {
  const og_kernel *kernel = plan->op->kernel;
  int64_t values = 0;
  *space = (workspace){.threads = plan->elements < OG_PARALLEL_ELEMENTS ? 1 : og_thread_count()};
  for (int32_t i = 0; i < kernel->step_count; ++i) {
    const og_step *step = &kernel->steps[i];
    const size_t size = og_scratch_size(plan, step);
    const int64_t count = step->term ? plan->entries : step->reduction_count * plan->chunks;
    if (size > space->scratch_size) space->scratch_size = size;
    if (count > values) values = count;
  }
  return values;
}

og_status og_run_on_cpu(og_plan *plan) {
  /* All memory is taken before the first store, so that running out of it changes nothing. */
  workspace space;
  double stack[STACK_BYTES / sizeof(double)];
  const int64_t values = measure(plan, &space);
  const int64_t words = values + space.threads * (int64_t)(space.scratch_size / sizeof(double) + 1);
  space.values = words <= OG_COUNT(stack) ? stack : og_allocate(plan->op, words, sizeof(double));
  if (!space.values) return OG_OUT_OF_MEMORY;
  space.scratch = (char *)(space.values + values);

  const og_float_mode mode = og_enter_ieee();
  run_steps(plan, &space);
  store_results(plan);
  og_leave_ieee(mode);
  if (space.values != stack) free(space.values);
  return OG_OK;
}

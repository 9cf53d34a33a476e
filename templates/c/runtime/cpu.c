/* Runs a plan's steps on the CPU, with threads over the chunks of all entries together. */

#include <stdlib.h>

#include "convert.h"
#include "fold.h"
#include "sweep.h"
#include "threads.h"

__attribute__((visibility("default"))) int64_t og_knob[8] = {0, 0, 32, 1 << 18, 1, 16};
#define TASKS_PER_THREAD og_knob[2]
#define BATCH_ELEMENTS_PER_THREAD og_knob[3]
#define TASK_CHUNKS og_knob[5]
enum {
  /* A call that needs no more than this takes nothing from the heap. */
  STACK_BYTES = 16 * 1024
};

typedef struct {
  int32_t threads;
  size_t scratch_size;
  char *scratch;  /* For each thread. */
  double *values; /* The chunks' results, or the entries' terms of a total. */
} workspace;

/* Consecutive entries, with their chunks. */
typedef struct {
  int64_t first_entry, end_entry, first_chunk, end_chunk, elements;
} batch;

/* A pass over a batch, cut into tasks. */
typedef struct {
  const og_pass *pass;
  const workspace *space;
  const batch *entries;
  int64_t task_chunks;
  int32_t tasks;
  bool backwards;
} division;

static void sweep_task(const void *context, int32_t task, int32_t thread) {
  const division *it = context;
  const int64_t place = it->backwards ? it->tasks - 1 - task : task;
  const int64_t first = it->entries->first_chunk + place * it->task_chunks;
  const og_float_mode mode = og_enter_ieee();
  og_sweep(it->pass, first, og_lesser(first + it->task_chunks, it->entries->end_chunk),
           it->space->scratch + (size_t)thread * it->space->scratch_size);
  og_leave_ieee(mode);
}

static void sweep_batch(const og_pass *pass, const batch *entries, const workspace *space,
                        bool backwards) {
  if (space->threads == 1 || entries->elements < OG_PARALLEL_ELEMENTS) {
    og_sweep(pass, entries->first_chunk, entries->end_chunk, space->scratch);
    return;
  }
  const int64_t chunks = entries->end_chunk - entries->first_chunk;
  const int64_t share = (chunks - 1) / space->threads + 1;
  const int64_t task_chunks = og_lesser((share + 3) / 4, TASK_CHUNKS + share / TASKS_PER_THREAD);
  const int32_t tasks = (int32_t)((chunks - 1) / task_chunks + 1);
  const division work = {pass, space, entries, task_chunks, tasks, backwards};
  og_run_tasks(sweep_task, &work, tasks, space->threads);
}

static void run_pass(og_plan *plan, const og_step *step, const batch *entries,
                     const workspace *space, bool backwards) {
  const bool prefetches = plan->elements > OG_CHUNK && og_knob[step->writes ? 0 : 1];
  const og_pass pass = {plan, step, og_current_isa(), prefetches, space->values};
  sweep_batch(&pass, entries, space, backwards);
  for (int32_t i = 0; i < step->reduction_count; ++i) {
    for (int64_t index = entries->first_entry; index < entries->end_entry; ++index) {
      if (!og_entry_needs(plan, index, step)) continue;
      const int64_t *row = og_row(plan, index);
      const double *partials = space->values + i * plan->chunks + row[OG_FIRST_CHUNK];
      og_entry_at(plan, index).slots[step->reductions[i].slot] =
          og_fold(step->reductions[i].reducer, partials, og_chunks_in(row[OG_SIZE]));
    }
  }
}

/* The entries after `last`, up to the one that brings them to `elements`. */
static batch next_batch(const og_plan *plan, const batch *last, int64_t elements) {
  batch it = {last->end_entry, last->end_entry, last->end_chunk, last->end_chunk, 0};
  while (it.end_entry < plan->entries && it.elements < elements) {
    const int64_t size = og_row(plan, it.end_entry++)[OG_SIZE];
    it.elements += size;
    it.end_chunk += og_chunks_in(size);
  }
  return it;
}

static bool is_needed_in(const og_plan *plan, const og_step *step, const batch *entries) {
  int64_t index = entries->first_entry;
  while (index < entries->end_entry && !og_entry_needs(plan, index, step)) ++index;
  return index < entries->end_entry;
}

/* Runs passes that have no total between them. Entries are then independent, so a batch of them
 * goes through all the passes while it is in the cache. Each pass starts where the last one ended. */
static void run_passes(og_plan *plan, const og_step *first, const og_step *end,
                       const workspace *space, bool *backwards) {
  int32_t needed = 0;
  for (const og_step *step = first; step < end; ++step) needed += og_plan_needs(plan, step);
  if (needed == 0) return;
  const batch all = {0, plan->entries, 0, plan->chunks, plan->elements};
  for (batch it = {0}; it.end_entry < plan->entries;) {
    it = needed == 1 ? all : next_batch(plan, &it, space->threads * BATCH_ELEMENTS_PER_THREAD);
    for (const og_step *step = first; step < end; ++step) {
      if (!is_needed_in(plan, step, &it)) continue;
      run_pass(plan, step, &it, space, *backwards);
      *backwards = !*backwards && og_knob[4];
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
  bool backwards = false;
  for (int32_t first = 0, end; first < kernel->step_count; first = end) {
    const og_step *step = &kernel->steps[first];
    end = first + 1;
    if (step->term) {
      if (og_plan_needs(plan, step)) run_total(plan, step, space->values);
      continue;
    }
    while (end < kernel->step_count && !kernel->steps[end].term) ++end;
    run_passes(plan, step, kernel->steps + end, space, &backwards);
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

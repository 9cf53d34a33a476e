/* Runs a program: large entries in turn, on all threads, and small ones side by side. */

#include <stdlib.h>

#include "../share.h"
#include "traversal.h"

/* An output may be larger than the inputs of an empty entry, but then there is little to do. */
static bool is_large(const og_plan *plan, int64_t index) {
  return og_row(plan, index)[OG_SIZE] >= OG_PARALLEL_ELEMENTS;
}

static char *aligned(char *memory) { return memory + (0 - (uintptr_t)memory) % OG_CACHE_LINE; }

static void raise_to(size_t *size, int64_t bytes) {
  const uint64_t wanted = (uint64_t)bytes + OG_CACHE_LINE;
  if (wanted > *size) *size = wanted < PTRDIFF_MAX ? (size_t)wanted : PTRDIFF_MAX;
}

static og_status measure(const og_plan *plan, const og_step *step, og_workspace *space) {
  const int64_t agenda_bytes = og_agenda_bytes(step->program);
  char *memory = og_allocate(plan->op, agenda_bytes, 1);
  if (!memory) return OG_OUT_OF_MEMORY;
  for (int64_t index = 0; index < plan->entries; ++index) {
    og_agenda agenda;
    int64_t scratch = 0;
    og_start_agenda(&agenda, step->program, og_entry_at(plan, index), memory);
    while (og_next_traversal(&agenda)) {
      const int64_t bytes = og_traversal_bytes(&agenda);
      if (bytes > scratch) scratch = bytes;
    }
    const int64_t lasting = agenda_bytes + agenda.result_bytes;
    if (is_large(plan, index)) raise_to(&space->shared_size, lasting);
    raise_to(&space->scratch_size, is_large(plan, index) ? scratch : scratch + lasting);
  }
  free(memory);
  return OG_OK;
}

static char *scratch_of(const og_workspace *space, int32_t thread) {
  return aligned(space->scratch + (size_t)thread * space->scratch_size);
}

static void prepare_loops(const og_agenda *agenda) {
  for (int32_t i = 0; i < agenda->program->instruction_count; ++i) {
    const og_instruction *it = &agenda->program->instructions[i];
    if (agenda->instructions[i].runs && it->prepare) it->prepare(&agenda->entry);
  }
}

static void finish_reductions(const og_agenda *agenda) {
  const og_program *program = agenda->program;
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    if (!agenda->instructions[i].is_due || it->action != OG_REDUCE) continue;
    const int32_t result = it->makes.numbers[0];
    if (agenda->arrays[result].offset < 0) continue;
    void *const values = agenda->results + agenda->arrays[result].offset;
    const og_axis_fold fold = og_fold_of(agenda, it);
    const og_sizes chunks = og_chunks_along(og_sizes_along(agenda->sizes, it->along), fold.axis);
    if (!og_ends_in_box(agenda, it) && chunks.of[fold.axis] > 1) {
      og_fold_whole_axis(fold, values, chunks);
    }
    if (program->along[result]) continue;
    agenda->entry.slots[it->reduction.slot] =
        agenda->precision == OG_FLOAT64 ? *(double *)values : (double)*(float *)values;
  }
}

typedef struct {
  const og_agenda *agenda;
  const og_workspace *space;
} shared_traversal;

static void traverse_cells(const void *context, int64_t first, int64_t end, int32_t thread) {
  const shared_traversal *it = context;
  og_traverse(it->agenda, first, end, scratch_of(it->space, thread));
}

static void run_large_entry(const og_program *program, og_entry entry, const og_workspace *space) {
  og_agenda agenda;
  og_start_agenda(&agenda, program, entry, aligned(space->shared));
  while (og_next_traversal(&agenda)) {
    const int64_t elements = og_volume(og_sizes_along(agenda.sizes, agenda.along));
    prepare_loops(&agenda);
    og_share(traverse_cells, &(shared_traversal){&agenda, space}, og_cell_count(&agenda),
             elements < OG_PARALLEL_ELEMENTS ? 1 : space->threads);
    finish_reductions(&agenda);
  }
}

/* Its scratch follows the results so far, and what a later traversal adds goes over it. */
static void run_small_entry(const og_program *program, og_entry entry, char *memory) {
  og_agenda agenda;
  og_start_agenda(&agenda, program, entry, memory);
  while (og_next_traversal(&agenda)) {
    prepare_loops(&agenda);
    og_traverse(&agenda, 0, og_cell_count(&agenda), agenda.results + agenda.result_bytes);
    finish_reductions(&agenda);
  }
}

typedef struct {
  const og_plan *plan;
  const og_step *step;
  const og_workspace *space;
} shared_entries;

static void run_small_entries(const void *context, int64_t first, int64_t end, int32_t thread) {
  const shared_entries *it = context;
  for (int64_t index = first; index < end; ++index) {
    if (is_large(it->plan, index) || !og_entry_needs(it->plan, index, it->step)) continue;
    run_small_entry(it->step->program, og_entry_at(it->plan, index), scratch_of(it->space, thread));
  }
}

static void run(const og_plan *plan, const og_step *step, const og_workspace *space) {
  int64_t left = plan->elements;
  for (int64_t index = 0; index < plan->entries; ++index) {
    if (!is_large(plan, index)) continue;
    left -= og_row(plan, index)[OG_SIZE];
    if (og_entry_needs(plan, index, step)) {
      run_large_entry(step->program, og_entry_at(plan, index), space);
    }
  }
  og_share(run_small_entries, &(shared_entries){plan, step, space}, plan->entries,
           left < OG_PARALLEL_ELEMENTS ? 1 : space->threads);
}

const og_runner og_program_runner = {measure, run};

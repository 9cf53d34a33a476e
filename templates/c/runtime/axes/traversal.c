#include "traversal.h"

#include "box_loops.h"
#include "box_tensors.h"

enum { TILE_BYTES = OG_TILE_ELEMENTS * sizeof(double) + OG_CACHE_LINE };

/* Even the fold of an empty axis leaves a value. */
static int64_t buffer_bytes(const og_agenda *agenda, uint32_t along) {
  og_sizes extent = og_sizes_along(agenda->box, along);
  for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) extent.of[axis] += !extent.of[axis];
  return og_whole_lines(og_volume(extent) * agenda->itemsize) + OG_SPARE_BYTES;
}

/* Returns the bytes that it takes. Without `work`, it only counts them. */
static int64_t divide_scratch(const og_agenda *agenda, og_box_job *work, char *scratch) {
  const og_program *program = agenda->program;
  const int64_t tables =
      og_whole_lines(program->array_count * (int64_t)(sizeof(og_place) + sizeof(void *)));
  int64_t used = tables + TILE_BYTES, most_spread = 0;
  if (work) {
    work->places = (void *)scratch;
    work->data = (void *)(work->places + program->array_count);
    work->site.spare_tile = scratch + tables;
    work->box_bytes = buffer_bytes(agenda, agenda->along);
  }
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    if (!agenda->instructions[i].runs) continue;
    for (int32_t k = 0; k < it->makes.count; ++k) {
      const int32_t array = it->makes.numbers[k];
      if (work) work->places[array] = (og_place){.buffer = scratch + used};
      used += buffer_bytes(agenda, program->along[array]);
    }
    int64_t spread = 0;
    for (int32_t k = 0; k < it->takes.count && !og_goes_by_rows(agenda, it->along); ++k) {
      spread += program->along[it->takes.numbers[k]] != it->along;
    }
    if (spread > most_spread) most_spread = spread;
  }
  if (work) work->spreads = scratch + used;
  return used + most_spread * buffer_bytes(agenda, agenda->along);
}

int64_t og_traversal_bytes(const og_agenda *agenda) { return divide_scratch(agenda, NULL, NULL); }

/* ---- Reductions ---- */

/* The loop has already gone along each chunk: see `in_row` in program.h. */
static void finish_chunks(const og_agenda *agenda, const og_instruction *it, char *values,
                          const og_box *box) {
  const og_axis_fold fold = og_fold_of(agenda, it);
  const og_box chunks = og_chunks_of(box, fold.axis);
  if (fold.axis == OG_ROW) {
    og_fold_whole_axis(fold, values, (og_sizes){{1, og_volume(chunks.extent), OG_ROW_LANES}});
  }
  if (og_ends_in_box(agenda, it)) {
    if (chunks.extent.of[fold.axis] > 1) og_fold_whole_axis(fold, values, chunks.extent);
  } else if (fold.axis == OG_ROW) {
    char *const results = agenda->results + agenda->arrays[it->makes.numbers[0]].offset;
    og_copy_from_box(results, values, &chunks, agenda->itemsize);
  }
}

static void reduce(og_box_job *work, const og_instruction *it) {
  const og_agenda *agenda = work->agenda;
  const int32_t result = it->makes.numbers[0];
  const int64_t offset = agenda->arrays[result].offset;
  const og_box box = og_box_along(&work->box, it->along);
  char *terms = work->places[it->takes.numbers[0]].values;
  og_place_in(work, result, NULL);
  if (og_goes_by_rows(agenda, it->along) && og_volume(box.extent) > 0) {
    finish_chunks(agenda, it, terms, &box);
  } else if (og_ends_in_box(agenda, it)) {
    og_fold_whole_axis(og_fold_of(agenda, it), terms, box.extent);
  } else {
    og_fold_chunks(og_fold_of(agenda, it), agenda->results + offset, terms, &box);
  }
  if (!og_ends_in_box(agenda, it)) return;
  work->places[result].values = terms;
  if (offset < 0) return;
  const og_box own = og_box_along(&box, agenda->program->along[result]);
  og_copy_from_box(agenda->results + offset, terms, &own, agenda->itemsize);
}

/* The result of an earlier traversal. If the reduction was skipped, no value is selected. */
static void recall(og_box_job *work, int32_t result) {
  const og_agenda *agenda = work->agenda;
  const int64_t offset = agenda->arrays[result].offset;
  if (og_place_in(work, result, offset < 0 ? NULL : agenda->results + offset) || offset < 0) return;
  const og_box box = og_box_along(&work->box, agenda->program->along[result]);
  og_copy_to_box(work->places[result].buffer, agenda->results + offset, &box, agenda->itemsize);
}

/* ---- Boxes ---- */

static void run_box(og_box_job *work) {
  const og_program *program = work->agenda->program;
  const og_instruction_state *states = work->agenda->instructions;
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    if (!states[i].runs) continue;
    if (it->action == OG_READ) og_read_tensor(work, it);
    if (it->action == OG_COMPUTE) og_compute(work, it);
    if (it->action != OG_REDUCE) continue;
    if (states[i].is_due || states[i].repeats) {
      reduce(work, it);
    } else {
      recall(work, it->makes.numbers[0]);
    }
  }
  /* These come last, since the loops may have been reading the same memory. */
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    if (states[i].runs && it->action == OG_WRITE) og_write_tensor(work, it);
  }
}

static og_sizes cell_extent(const og_agenda *agenda) {
  og_sizes cell = agenda->box;
  for (int32_t axis = 0; axis < OG_ROW; ++axis) {
    const bool has_chunks = agenda->reduced & ~agenda->whole & OG_BIT(axis);
    if (has_chunks && cell.of[axis] < OG_COLUMN_CHUNK) cell.of[axis] = OG_COLUMN_CHUNK;
  }
  return cell;
}

static og_sizes cell_counts(const og_agenda *agenda) {
  og_sizes counts = cell_extent(agenda);
  for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) {
    const bool is_cut = agenda->along & ~agenda->whole & OG_BIT(axis);
    counts.of[axis] = is_cut ? (agenda->sizes.of[axis] - 1) / counts.of[axis] + 1 : 1;
  }
  return counts;
}

int64_t og_cell_count(const og_agenda *agenda) { return og_volume(cell_counts(agenda)); }

static void run_cell(og_box_job *work, og_sizes start, og_sizes extent) {
  const og_sizes usual = work->agenda->box;
  og_box *box = &work->box;
  box->start = start;
  for (;;) {
    for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) {
      box->extent.of[axis] = og_lesser(usual.of[axis], box->sizes.of[axis] - box->start.of[axis]);
    }
    run_box(work);
    int32_t axis = OG_ROW; /* On to the next box, carrying like an odometer. */
    while (axis-- > 0) {
      const int64_t end = og_lesser(start.of[axis] + extent.of[axis], box->sizes.of[axis]);
      if ((box->start.of[axis] += usual.of[axis]) < end) break;
      box->start.of[axis] = start.of[axis];
    }
    if (axis < 0) return;
  }
}

void og_traverse(const og_agenda *agenda, int64_t first_cell, int64_t end_cell, char *scratch) {
  og_box_job work; /* Not cleared: that would cost more than a small call's arithmetic. */
  work.agenda = agenda;
  work.entry = agenda->entry;
  work.box.sizes = agenda->sizes;
  work.site.precision = agenda->precision;
  work.site.storage = *og_storage_slots_of(agenda->entry.plan, agenda->entry.index);
  divide_scratch(agenda, &work, scratch);
  og_take_operands(&work);
  og_find_streams(&work);

  const og_sizes extent = cell_extent(agenda), counts = cell_counts(agenda);
  for (int64_t cell = first_cell; cell < end_cell; ++cell) {
    const int64_t line = cell / counts.of[2];
    og_sizes start = {{line / counts.of[1], line % counts.of[1], cell % counts.of[2]}};
    for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) start.of[axis] *= extent.of[axis];
    run_cell(&work, start, extent);
  }
}

#include "traversal.h"

#include <string.h>

#include "operands.h"

enum {
  /* A loop is called for each row if they are this long. Shorter ones go to it together. */
  LONG_ROW = 96,
  TILE_BYTES = OG_TILE_ELEMENTS * sizeof(double) + OG_CACHE_LINE
};

/* An array's part in the box. */
typedef struct {
  char *values; /* Packed: in its buffer, its tensor, or the agenda's results. */
  char *buffer;
  const og_pass_operand *target; /* NULL, or a tensor that a loop may write it straight into. */
} place;

typedef struct {
  const og_agenda *agenda;
  og_box box;
  place *places;
  void **data;   /* What a loop is given. */
  char *spreads; /* Room for the arrays of one loop, repeated along the axes that they lack. */
  int64_t box_bytes;
  og_site site;
  og_pass_operand operands[OG_MAX_KERNEL_TENSORS];
} job;

static bool goes_by_rows(const og_agenda *agenda, const og_instruction *it) {
  return it->along & OG_BIT(OG_ROW) && agenda->box.of[OG_ROW] >= LONG_ROW;
}

/* Even the fold of an empty axis leaves a value. */
static int64_t buffer_bytes(const og_agenda *agenda, uint32_t along) {
  og_sizes extent = og_sizes_along(agenda->box, along);
  for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) extent.of[axis] += !extent.of[axis];
  return og_whole_lines(og_volume(extent) * agenda->itemsize) + OG_SPARE_BYTES;
}

/* Returns the bytes that it takes. Without `work`, it only counts them. */
static int64_t divide_scratch(const og_agenda *agenda, job *work, char *scratch) {
  const og_program *program = agenda->program;
  const int64_t tables =
      og_whole_lines(program->array_count * (int64_t)(sizeof(place) + sizeof(void *)));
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
      if (work) work->places[array] = (place){scratch + used, scratch + used, NULL};
      used += buffer_bytes(agenda, program->along[array]);
    }
    int64_t spread = 0;
    for (int32_t k = 0; k < it->takes.count && !goes_by_rows(agenda, it); ++k) {
      spread += program->along[it->takes.numbers[k]] != it->along;
    }
    if (spread > most_spread) most_spread = spread;
  }
  if (work) work->spreads = scratch + used;
  return used + most_spread * buffer_bytes(agenda, agenda->along);
}

int64_t og_traversal_bytes(const og_agenda *agenda) { return divide_scratch(agenda, NULL, NULL); }

/* ---- Tensors ---- */

static bool is_usable_as_it_is(const og_pass_operand *it) {
  return it->address && !it->scattered && !it->misaligned && !it->widen && !it->scaled;
}

static const og_pass_operand *take_operand(job *work, int32_t field) {
  const og_entry *entry = &work->agenda->entry;
  og_pass_operand *it = &work->operands[field];
  *it = (og_pass_operand){.field = field, .read = true, .written = true};
  it->address = og_row_address(entry->plan, entry->index, field);
  if (!it->address) return it;
  og_pick_converters(it, entry->plan, og_entry_dtype(entry, field), work->site.precision,
                     og_current_isa());
  const og_tensor *tensor = og_tensor_at(entry->plan, field, entry->index);
  it->misaligned = og_is_misaligned(tensor);
  if (og_row(entry->plan, entry->index)[OG_SCATTERED] >> field & 1) it->scattered = tensor;
  return it;
}

/* A loop may write straight into a tensor that no later loop reads. */
static void take_operands(job *work) {
  const og_agenda *agenda = work->agenda;
  const og_program *program = agenda->program;
  bool has_later_loop = false;
  for (int32_t i = program->instruction_count; i-- > 0;) {
    const og_instruction *it = &program->instructions[i];
    if (!agenda->instructions[i].runs || it->action == OG_REDUCE) continue;
    if (it->action == OG_COMPUTE) {
      has_later_loop = true;
    } else if (is_usable_as_it_is(take_operand(work, it->tensor)) && it->action == OG_WRITE &&
               !(has_later_loop && og_overwrites_input(agenda, it->tensor))) {
      work->places[it->takes.numbers[0]].target = &work->operands[it->tensor];
    }
  }
}

/* Between a tensor and a buffer, in tiles that start where they would in a pass over the tensor. */
static void transfer(job *work, const og_instruction *it, const og_box *box, char *buffer) {
  og_pass_operand *operand = &work->operands[it->tensor];
  if (operand->scattered) og_index_order(operand->scattered, &work->site.order);
  const int64_t volume = og_volume(box->extent), run = og_run_length(box);
  for (int64_t offset = 0; offset < volume; offset += run) {
    const int64_t first = og_position(box, offset);
    for (int64_t start = first, count; start < first + run; start += count) {
      count = og_lesser(first + run - start, OG_TILE_ELEMENTS - start % OG_TILE_ELEMENTS);
      operand->tile = buffer + (offset + start - first) * work->agenda->itemsize;
      (it->action == OG_READ ? og_load_tile : og_store_tile)(operand, &work->site, start, count);
    }
  }
}

static bool is_one_run(const og_box *box) { return og_run_length(box) == og_volume(box->extent); }

static void read_tensor(job *work, const og_instruction *it) {
  const og_pass_operand *operand = &work->operands[it->tensor];
  const og_box box = og_box_along(&work->box, it->along);
  place *array = &work->places[it->makes.numbers[0]];
  array->values = array->buffer;
  if (!operand->address) {
    memset(array->buffer, 0, (size_t)(og_volume(box.extent) * work->agenda->itemsize));
  } else if (is_usable_as_it_is(operand) && is_one_run(&box)) {
    array->values = operand->address + og_position(&box, 0) * operand->itemsize;
  } else {
    transfer(work, it, &box, array->buffer);
  }
}

static void write_tensor(job *work, const og_instruction *it) {
  const og_box box = og_box_along(&work->box, it->along);
  const place *array = &work->places[it->takes.numbers[0]];
  if (array->values == array->buffer) transfer(work, it, &box, array->buffer);
}

/* ---- Loops ---- */

static og_loop *loop_of(const og_agenda *agenda, const og_loops *loops) {
  return (agenda->precision == OG_FLOAT64 ? loops->float64 : loops->float32)[og_current_isa()];
}

static void point_at_row(job *work, og_arrays arrays, int64_t plane, int64_t row) {
  for (int32_t i = 0; i < arrays.count; ++i) {
    const int32_t array = arrays.numbers[i];
    const uint32_t along = work->agenda->program->along[array];
    int64_t offset = along & OG_BIT(0) ? plane : 0;
    if (along & OG_BIT(1)) offset = offset * work->box.extent.of[1] + row;
    if (along & OG_BIT(OG_ROW)) offset *= work->box.extent.of[OG_ROW];
    work->data[array] = work->places[array].values + offset * work->agenda->itemsize;
  }
}

static void compute_by_rows(job *work, const og_instruction *it, og_sizes extent) {
  og_loop *const loop = loop_of(work->agenda, &it->in_row);
  for (int64_t plane = 0; plane < extent.of[0]; ++plane) {
    for (int64_t row = 0; row < extent.of[1]; ++row) {
      point_at_row(work, it->takes, plane, row);
      point_at_row(work, it->makes, plane, row);
      loop(&work->agenda->entry, work->data, NULL, NULL, extent.of[OG_ROW]);
    }
  }
}

static void compute_at_once(job *work, const og_instruction *it, og_sizes extent) {
  const og_agenda *agenda = work->agenda;
  char *spread = work->spreads;
  point_at_row(work, it->takes, 0, 0);
  point_at_row(work, it->makes, 0, 0);
  for (int32_t i = 0; i < it->takes.count; ++i) {
    const int32_t array = it->takes.numbers[i];
    const uint32_t along = agenda->program->along[array];
    if (!along || og_volume(og_sizes_along(extent, along)) == og_volume(extent)) continue;
    og_spread(spread, extent, work->data[array], along, agenda->itemsize);
    work->data[array] = spread;
    spread += work->box_bytes;
  }
  loop_of(agenda, &it->loops)(&agenda->entry, work->data, NULL, NULL, og_volume(extent));
}

static void compute(job *work, const og_instruction *it) {
  const og_box box = og_box_along(&work->box, it->along);
  for (int32_t i = 0; i < it->makes.count; ++i) {
    place *array = &work->places[it->makes.numbers[i]];
    array->values = array->target && is_one_run(&box)
                        ? array->target->address + og_position(&box, 0) * array->target->itemsize
                        : array->buffer;
  }
  if (og_volume(box.extent) == 0) return;
  (goes_by_rows(work->agenda, it) ? compute_by_rows : compute_at_once)(work, it, box.extent);
}

/* ---- Reductions ---- */

static void reduce(job *work, const og_instruction *it) {
  const og_agenda *agenda = work->agenda;
  const int32_t result = it->makes.numbers[0];
  const int64_t offset = agenda->arrays[result].offset;
  const og_box box = og_box_along(&work->box, it->along);
  char *terms = work->places[it->takes.numbers[0]].values;
  if (!og_ends_in_box(agenda, it)) {
    og_fold_chunks(og_fold_of(agenda, it), agenda->results + offset, terms, &box);
    return;
  }
  og_fold_whole_axis(og_fold_of(agenda, it), terms, box.extent);
  work->places[result].values = terms;
  if (offset < 0) return;
  const og_box own = og_box_along(&box, agenda->program->along[result]);
  og_copy_from_box(agenda->results + offset, terms, &own, agenda->itemsize);
}

/* The result of an earlier traversal. If the reduction was skipped, no value is selected. */
static void recall(job *work, int32_t result) {
  const og_agenda *agenda = work->agenda;
  if (agenda->arrays[result].offset < 0) return;
  char *const all = agenda->results + agenda->arrays[result].offset;
  const og_box box = og_box_along(&work->box, agenda->program->along[result]);
  place *array = &work->places[result];
  array->values = is_one_run(&box) ? all + og_position(&box, 0) * agenda->itemsize : array->buffer;
  if (!is_one_run(&box)) og_copy_to_box(array->buffer, all, &box, agenda->itemsize);
}

/* ---- Boxes ---- */

static void run_box(job *work) {
  const og_program *program = work->agenda->program;
  const og_instruction_state *states = work->agenda->instructions;
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    if (!states[i].runs) continue;
    if (it->action == OG_READ) read_tensor(work, it);
    if (it->action == OG_COMPUTE) compute(work, it);
    if (it->action == OG_REDUCE && states[i].is_due) reduce(work, it);
    if (it->action == OG_REDUCE && !states[i].is_due) recall(work, it->makes.numbers[0]);
  }
  /* These come last, since the loops may have been reading the same memory. */
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    if (states[i].runs && it->action == OG_WRITE) write_tensor(work, it);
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

static void run_cell(job *work, og_sizes start, og_sizes extent) {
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
  job work; /* Not cleared: that would cost more than a small call's arithmetic. */
  work.agenda = agenda;
  work.box.sizes = agenda->sizes;
  work.site.precision = agenda->precision;
  work.site.storage = *og_storage_slots_of(agenda->entry.plan, agenda->entry.index);
  divide_scratch(agenda, &work, scratch);
  take_operands(&work);

  const og_sizes extent = cell_extent(agenda), counts = cell_counts(agenda);
  for (int64_t cell = first_cell; cell < end_cell; ++cell) {
    const int64_t line = cell / counts.of[2];
    og_sizes start = {{line / counts.of[1], line % counts.of[1], cell % counts.of[2]}};
    for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) start.of[axis] *= extent.of[axis];
    run_cell(&work, start, extent);
  }
}

#include "box_loops.h"

void og_find_streams(og_box_job *work) {
  const og_agenda *agenda = work->agenda;
  uint32_t tensors = 0;
  work->slowest = NULL;
  for (int32_t i = 0; i < agenda->program->instruction_count; ++i) {
    const og_instruction *it = &agenda->program->instructions[i];
    if (!agenda->instructions[i].runs || it->along != agenda->along) continue;
    if (it->action == OG_READ || it->action == OG_WRITE) tensors |= OG_BIT(it->tensor);
    if (it->action == OG_COMPUTE && (!work->slowest || it->cost > work->slowest->cost)) {
      work->slowest = it;
    }
  }
  for (int32_t field = 0; tensors && agenda->along & ~agenda->whole; ++field, tensors >>= 1) {
    const og_pass_operand *it = &work->operands[field];
    if (tensors & 1 && it->address && !it->scattered) work->streams[work->entry.ahead_count++] = it;
  }
}

static og_loop *loop_of(const og_agenda *agenda, const og_loops *loops) {
  return (agenda->precision == OG_FLOAT64 ? loops->float64 : loops->float32)[og_current_isa()];
}

static void point_at_row(og_box_job *work, og_arrays arrays, int64_t plane, int64_t row) {
  for (int32_t i = 0; i < arrays.count; ++i) {
    const int32_t array = arrays.numbers[i];
    const uint32_t along = work->agenda->program->along[array];
    const og_place *it = &work->places[array];
    int64_t offset = along & OG_BIT(0) ? plane : 0;
    if (along & OG_BIT(1)) offset = offset * it->sizes.of[1] + row;
    work->data[array] = it->values + offset * it->sizes.of[OG_ROW] * work->agenda->itemsize;
  }
}

/* `done` is how far this call's elements lie from the box's first, in a tensor. */
static void call_loop(og_box_job *work, const og_instruction *it, og_loop *loop, int64_t done,
                      int64_t size) {
  uintptr_t ahead[OG_MAX_KERNEL_TENSORS];
  const int count = it == work->slowest ? work->entry.ahead_count : 0;
  for (int i = 0; i < count; ++i) {
    const og_pass_operand *stream = work->streams[i];
    ahead[i] = (uintptr_t)stream->address + (uintptr_t)((work->next_box + done) * stream->itemsize);
  }
  loop(&work->entry, work->data, NULL, count ? ahead : NULL, size);
}

/* Points the loop at the running results of a reduction, and clears them where a chunk starts. */
static void point_at_results(og_box_job *work, const og_instruction *it, og_sizes at) {
  const og_agenda *agenda = work->agenda;
  const og_axis_fold fold = og_fold_of(agenda, it);
  og_sizes sizes = og_sizes_along(work->box.extent, it->along);
  char *results = work->places[it->takes.numbers[0]].buffer;
  int64_t count = sizes.of[OG_ROW];
  bool starts_chunk = true;
  if (fold.axis == OG_ROW) {
    count = sizes.of[OG_ROW] = og_chunks_along(sizes, OG_ROW).of[OG_ROW] * OG_ROW_LANES;
  } else {
    if (agenda->instructions[it - agenda->program->instructions].is_due &&
        !og_ends_in_box(agenda, it)) {
      const og_box box = og_box_along(&work->box, it->along);
      for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) at.of[axis] += box.start.of[axis];
      sizes = box.sizes;
      results = agenda->results + agenda->arrays[it->makes.numbers[0]].offset;
    }
    starts_chunk = at.of[fold.axis] % OG_COLUMN_CHUNK == 0;
    at.of[fold.axis] /= OG_COLUMN_CHUNK;
    sizes = og_chunks_along(sizes, fold.axis);
  }
  const int64_t position = (at.of[0] * sizes.of[1] + at.of[1]) * sizes.of[2] + at.of[2];
  void *const running = work->data[it->takes.numbers[0]] = results + position * agenda->itemsize;
  if (!starts_chunk) return;
  if (fold.precision == OG_FLOAT64) {
    og_clear_lanes(fold.reducer, running, count);
  } else {
    og_clear_lanesf(fold.reducer, running, count);
  }
}

/* The reductions and writes of what a loop makes come right after it. */
static void compute_by_rows(og_box_job *work, const og_instruction *it, og_sizes extent) {
  const og_program *program = work->agenda->program;
  const og_instruction *const end = program->instructions + program->instruction_count;
  og_loop *const loop = loop_of(work->agenda, &it->in_row);
  const og_sizes sizes = og_sizes_along(work->box.sizes, it->along);
  for (int64_t plane = 0; plane < extent.of[0]; ++plane) {
    for (int64_t row = 0; row < extent.of[1]; ++row) {
      point_at_row(work, it->takes, plane, row);
      point_at_row(work, it->makes, plane, row);
      for (const og_instruction *next = it + 1; next < end && next->action >= OG_REDUCE; ++next) {
        if (next->action == OG_REDUCE) point_at_results(work, next, (og_sizes){{plane, row, 0}});
      }
      call_loop(work, it, loop, (plane * sizes.of[1] + row) * sizes.of[2], extent.of[2]);
    }
  }
}

static void compute_at_once(og_box_job *work, const og_instruction *it, og_sizes extent) {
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
  call_loop(work, it, loop_of(agenda, &it->loops), 0, og_volume(extent));
}

void og_compute(og_box_job *work, const og_instruction *it) {
  const og_box box = og_box_along(&work->box, it->along);
  for (int32_t i = 0; i < it->makes.count; ++i) {
    const og_pass_operand *target = work->places[it->makes.numbers[i]].target;
    og_place_in(work, it->makes.numbers[i], target ? target->address : NULL);
  }
  if (og_volume(box.extent) == 0) return;
  if (it == work->slowest) work->next_box = og_position(&box, 0) + og_run_length(&box);
  (og_goes_by_rows(work->agenda, it->along) ? compute_by_rows : compute_at_once)(work, it,
                                                                                 box.extent);
}

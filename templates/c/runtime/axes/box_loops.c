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

static void compute_by_rows(og_box_job *work, const og_instruction *it, og_sizes extent) {
  og_loop *const loop = loop_of(work->agenda, &it->in_row);
  const og_sizes sizes = og_sizes_along(work->box.sizes, it->along);
  for (int64_t plane = 0; plane < extent.of[0]; ++plane) {
    for (int64_t row = 0; row < extent.of[1]; ++row) {
      point_at_row(work, it->takes, plane, row);
      point_at_row(work, it->makes, plane, row);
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

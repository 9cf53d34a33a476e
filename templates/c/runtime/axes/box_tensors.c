#include "box_tensors.h"

#include <string.h>

static bool is_usable_as_it_is(const og_pass_operand *it) {
  return it->address && !it->scattered && !it->misaligned && !it->widen && !it->scaled;
}

static const og_pass_operand *take_operand(og_box_job *work, int32_t field) {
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
void og_take_operands(og_box_job *work) {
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
static void transfer(og_box_job *work, const og_instruction *it, const og_box *box, char *buffer) {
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

void og_read_tensor(og_box_job *work, const og_instruction *it) {
  const og_pass_operand *operand = &work->operands[it->tensor];
  const int32_t array = it->makes.numbers[0];
  if (og_place_in(work, array, is_usable_as_it_is(operand) ? operand->address : NULL)) return;
  const og_box box = og_box_along(&work->box, it->along);
  char *const buffer = work->places[array].buffer;
  if (operand->address) {
    transfer(work, it, &box, buffer);
  } else {
    memset(buffer, 0, (size_t)(og_volume(box.extent) * work->agenda->itemsize));
  }
}

void og_write_tensor(og_box_job *work, const og_instruction *it) {
  const og_box box = og_box_along(&work->box, it->along);
  const og_place *array = &work->places[it->takes.numbers[0]];
  if (array->values == array->buffer) transfer(work, it, &box, array->buffer);
}

#include "agenda.h"

int64_t og_agenda_bytes(const og_program *program) {
  return og_whole_lines(program->array_count * (int64_t)sizeof(og_array_state) +
                        program->instruction_count * (int64_t)sizeof(og_instruction_state));
}

static void *address_of(const og_agenda *agenda, int32_t tensor) {
  return og_row_address(agenda->entry.plan, agenda->entry.index, tensor);
}

bool og_overwrites_input(const og_agenda *agenda, int32_t tensor) {
  const og_program *program = agenda->program;
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    if (it->action == OG_READ && address_of(agenda, it->tensor) == address_of(agenda, tensor)) {
      return true;
    }
  }
  return false;
}

static bool makes_wanted_array(const og_agenda *agenda, const og_instruction *it) {
  for (int32_t i = 0; i < it->makes.count; ++i) {
    if (agenda->arrays[it->makes.numbers[i]].is_wanted) return true;
  }
  return false;
}

static void want_inputs(og_agenda *agenda, const og_instruction *it) {
  for (int32_t i = 0; i < it->takes.count; ++i)
    agenda->arrays[it->takes.numbers[i]].is_wanted = true;
}

/* Leaves out what this call has no use for: an absent or empty output, and all that only it needs.
 */
static void find_pending(og_agenda *agenda) {
  const og_program *program = agenda->program;
  for (int32_t i = 0; i < program->array_count; ++i) {
    agenda->arrays[i] = (og_array_state){.offset = -1, .is_wanted = !program->along[i]};
  }
  for (int32_t i = program->instruction_count; i-- > 0;) {
    const og_instruction *it = &program->instructions[i];
    const bool is_skipped = it->may_skip && agenda->entry.slots[it->needed_slot] == 0;
    const bool is_used = it->action == OG_WRITE ? address_of(agenda, it->tensor) != NULL
                                                : !is_skipped && makes_wanted_array(agenda, it);
    const bool is_goal = it->action == OG_REDUCE || it->action == OG_WRITE;
    agenda->instructions[i] = (og_instruction_state){.is_pending = is_used && is_goal};
    if (is_used) want_inputs(agenda, it);
  }
}

static og_dtype precision_of(og_entry entry) {
  const og_op *op = entry.plan->op;
  const uint32_t widening = op->kernel->widening[og_row(entry.plan, entry.index)[OG_COMBINATION]];
  for (int32_t tensor = 0; tensor < op->tensor_count; ++tensor) {
    if (widening & OG_BIT(tensor) && og_has_tensor(&entry, tensor)) return OG_FLOAT64;
  }
  return OG_FLOAT32;
}

void og_start_agenda(og_agenda *agenda, const og_program *program, og_entry entry, char *memory) {
  *agenda = (og_agenda){.program = program, .entry = entry, .precision = precision_of(entry)};
  agenda->itemsize = (int64_t)og_dtype_size(agenda->precision);
  agenda->arrays = (void *)memory;
  agenda->instructions = (void *)(agenda->arrays + program->array_count);
  agenda->results = memory + og_agenda_bytes(program);
  find_pending(agenda);

  uint32_t reduced = 0;
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    if (agenda->instructions[i].is_pending) {
      reduced |= og_reduced_axes(program, &program->instructions[i]);
    }
  }
  for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) {
    const int32_t named = axis + program->axis_count - OG_AXIS_COUNT;
    agenda->sizes.of[axis] = named < 0 ? 1 : og_axis_size(entry.plan, entry.index, named);
  }
  agenda->box = og_choose_box(agenda->sizes, reduced);
  for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) {
    if (agenda->box.of[axis] == agenda->sizes.of[axis]) agenda->whole |= OG_BIT(axis);
  }
}

/* Makes due all that is ready and has just the `cut` axes, besides whole ones. Each box is then a
 * part of it that no other box has. */
static void take_ready(og_agenda *agenda, uint32_t cut) {
  const og_program *program = agenda->program;
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    og_instruction_state *state = &agenda->instructions[i];
    bool is_ready = true;
    for (int32_t k = 0; k < it->takes.count; ++k) {
      is_ready &= agenda->arrays[it->takes.numbers[k]].is_ready;
    }
    state->is_due = state->is_pending && is_ready && (it->along & ~agenda->whole) == cut;
    state->is_pending &= !state->is_due;
    if (it->action == OG_REDUCE) {
      const bool is_scalar = !program->along[it->makes.numbers[0]];
      is_ready = state->is_due ? og_ends_in_box(agenda, it) && !is_scalar : !state->is_pending;
    }
    for (int32_t k = 0; k < it->makes.count; ++k) {
      agenda->arrays[it->makes.numbers[k]].is_ready = is_ready;
    }
  }
}

/* A write over an input waits for all that may yet read it, which has those axes at least. */
static void put_off_writes(og_agenda *agenda, uint32_t cut) {
  const og_program *program = agenda->program;
  bool has_readers = false;
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    has_readers |= agenda->instructions[i].is_pending && !(cut & ~program->instructions[i].along);
  }
  for (int32_t i = 0; has_readers && i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    if (agenda->instructions[i].is_due && it->action == OG_WRITE &&
        og_overwrites_input(agenda, it->tensor)) {
      agenda->instructions[i] = (og_instruction_state){.is_pending = true};
    }
  }
}

/* Finds what runs, and which arrays are wanted, for the due instructions or for the pending. */
static void trace(og_agenda *agenda, bool pending) {
  const og_program *program = agenda->program;
  for (int32_t i = 0; i < program->array_count; ++i) agenda->arrays[i].is_wanted = false;
  for (int32_t i = program->instruction_count; i-- > 0;) {
    const og_instruction *it = &program->instructions[i];
    og_instruction_state *state = &agenda->instructions[i];
    const bool is_goal = pending ? state->is_pending : state->is_due;
    state->runs = is_goal || makes_wanted_array(agenda, it);
    if (is_goal || (state->runs && it->action != OG_REDUCE)) want_inputs(agenda, it);
  }
}

static void make_room_for_results(og_agenda *agenda) {
  const og_program *program = agenda->program;
  trace(agenda, true);
  for (int32_t i = 0; i < program->instruction_count; ++i) {
    const og_instruction *it = &program->instructions[i];
    if (!agenda->instructions[i].is_due || it->action != OG_REDUCE) continue;
    const int32_t result = it->makes.numbers[0];
    og_sizes sizes = og_sizes_along(agenda->sizes, program->along[result]);
    if (!og_ends_in_box(agenda, it)) {
      sizes =
          og_chunks_along(og_sizes_along(agenda->sizes, it->along), og_fold_of(agenda, it).axis);
    } else if (program->along[result] && !agenda->arrays[result].is_wanted) {
      continue;
    }
    agenda->arrays[result].offset = agenda->result_bytes;
    agenda->result_bytes += og_whole_lines(og_volume(sizes) * agenda->itemsize) + OG_SPARE_BYTES;
  }
}

/* Traversals of fewer axes are cheap, and go first so that those of more can take on more. */
bool og_next_traversal(og_agenda *agenda) {
  const og_program *program = agenda->program;
  agenda->along = agenda->reduced = 0;
  for (uint32_t cut = 0; cut < OG_BIT(OG_AXIS_COUNT) && !agenda->along; ++cut) {
    if (cut & agenda->whole) continue;
    take_ready(agenda, cut);
    put_off_writes(agenda, cut);
    for (int32_t i = 0; i < program->instruction_count; ++i) {
      if (!agenda->instructions[i].is_due) continue;
      agenda->along |= program->instructions[i].along;
      agenda->reduced |= og_reduced_axes(program, &program->instructions[i]);
    }
  }
  if (!agenda->along) return false;
  make_room_for_results(agenda);
  trace(agenda, false);
  return true;
}

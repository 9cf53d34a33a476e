/* What a thread knows of the box that it is working on. */

#ifndef OG_BOX_JOB_H
#define OG_BOX_JOB_H

#include "agenda.h"
#include "../operands.h"

/* An array's part in the box. */
typedef struct {
  char *values;   /* In its buffer, its tensor, or the agenda's results. */
  og_sizes sizes; /* Of what they lie in. Unless loops go by rows, they are packed all the same. */
  char *buffer;
  const og_pass_operand *target; /* NULL, or a tensor that a loop may write it straight into. */
} og_place;

typedef struct {
  const og_agenda *agenda;
  og_box box;
  og_place *places;
  void **data;   /* What a loop is given. */
  char *spreads; /* Room for the arrays of one loop, repeated along the axes that they lack. */
  int64_t box_bytes;
  og_site site;
  og_pass_operand operands[OG_MAX_KERNEL_TENSORS];

  /* Memory would lie idle during most loops, so the slowest asks for the next box's elements. */
  const og_instruction *slowest;
  const og_pass_operand *streams[OG_MAX_KERNEL_TENSORS];
  int64_t next_box; /* The position in them after this box. */
  og_entry entry;   /* It counts the streams. */
} og_box_job;

/* A loop is called for each row if they are this long. Shorter ones go to it together. */
enum { OG_LONG_ROW = 96 };

static inline bool og_goes_by_rows(const og_agenda *agenda, uint32_t along) {
  return along & OG_BIT(OG_ROW) && agenda->box.of[OG_ROW] >= OG_LONG_ROW;
}

/* Points the array at its part of `whole` if loops can work there, and otherwise at its buffer.
 * Returns whether they can. `whole` may be NULL. */
static inline bool og_place_in(og_box_job *work, int32_t array, char *whole) {
  const uint32_t along = work->agenda->program->along[array];
  const og_box box = og_box_along(&work->box, along);
  const bool is_inside = whole && (og_goes_by_rows(work->agenda, along) ||
                                   og_run_length(&box) == og_volume(box.extent));
  og_place *it = &work->places[array];
  it->values = is_inside ? whole + og_position(&box, 0) * work->agenda->itemsize : it->buffer;
  it->sizes = is_inside ? box.sizes : box.extent;
  return is_inside;
}

#endif

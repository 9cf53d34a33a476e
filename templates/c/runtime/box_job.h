/* What a thread knows of the box that it is working on. */

#ifndef OG_BOX_JOB_H
#define OG_BOX_JOB_H

#include "agenda.h"
#include "operands.h"

/* An array's part in the box. */
typedef struct {
  char *values; /* Packed: in its buffer, its tensor, or the agenda's results. */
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

#endif

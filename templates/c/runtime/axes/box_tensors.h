/* Moves a box's elements between the tensors and a program's arrays. */

#ifndef OG_BOX_TENSORS_H
#define OG_BOX_TENSORS_H

#include "box_job.h"

#define og_read_tensor OG_PRIVATE(read_tensor)
#define og_take_operands OG_PRIVATE(take_operands)
#define og_write_tensor OG_PRIVATE(write_tensor)

/* Once, before the first box. */
void og_take_operands(og_box_job *work);
void og_read_tensor(og_box_job *work, const og_instruction *it);
void og_write_tensor(og_box_job *work, const og_instruction *it);

#endif

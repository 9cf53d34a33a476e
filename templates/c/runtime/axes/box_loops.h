/* Calls a program's loops on a box: row by row, or with short rows on all of it at once. */

#ifndef OG_BOX_LOOPS_H
#define OG_BOX_LOOPS_H

#include "box_job.h"

#define og_compute OG_PRIVATE(compute)
#define og_find_streams OG_PRIVATE(find_streams)

/* Once, after og_take_operands. */
void og_find_streams(og_box_job *work);
void og_compute(og_box_job *work, const og_instruction *it);

#endif

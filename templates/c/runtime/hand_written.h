/* Calls an author's function, and turns its failure into the library's error. */

#ifndef OG_HAND_WRITTEN_H
#define OG_HAND_WRITTEN_H

#include "call.h"

#define og_run_hand_written OG_PRIVATE(run_hand_written)

og_status og_run_hand_written(const og_plan *plan);

#endif

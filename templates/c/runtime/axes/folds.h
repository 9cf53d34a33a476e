/* The one order in which values are combined along a named axis.
 *
 * The axis is cut into chunks. Each gives one value, and those are combined likewise until one is
 * left. Along a row, value i of a chunk goes to lane i % OG_ROW_LANES, and then neighbouring lanes
 * join in pairs, again and again. Along another axis, a chunk's values join one after the other. */

#ifndef OG_AXIS_FOLDS_H
#define OG_AXIS_FOLDS_H

#include "boxes.h"

#define og_fold_chunks OG_PRIVATE(fold_chunks)
#define og_fold_whole_axis OG_PRIVATE(fold_whole_axis)

typedef struct {
  og_reducer reducer;
  int32_t axis;
  og_dtype precision;
  og_isa isa;
} og_axis_fold;

static inline int64_t og_chunk_along(int32_t axis) {
  return axis == OG_ROW ? OG_ROW_CHUNK : OG_COLUMN_CHUNK;
}

/* The sizes of the chunks' results. An empty axis has one chunk. */
static inline og_sizes og_chunks_along(og_sizes sizes, int32_t axis) {
  const int64_t size = sizes.of[axis];
  sizes.of[axis] = axis == OG_ROW ? (size - 1) / OG_ROW_CHUNK : (size - 1) / OG_COLUMN_CHUNK;
  sizes.of[axis] += 1;
  return sizes;
}

/* Where the results of a box's chunks lie among those of its whole array. */
static inline og_box og_chunks_of(const og_box *box, int32_t axis) {
  og_box chunks = {og_chunks_along(box->sizes, axis), box->start,
                   og_chunks_along(box->extent, axis)};
  chunks.start.of[axis] /= og_chunk_along(axis);
  return chunks;
}

/* Both overwrite `values`, which must be followed by OG_SPARE_BYTES. */

/* Folds a box of values into `results`, which is for the chunks of the box's whole array. The
 * boxes that share a chunk must come in order. */
void og_fold_chunks(og_axis_fold fold, char *results, char *values, const og_box *box);
/* Leaves the results at the start of `values`. */
void og_fold_whole_axis(og_axis_fold fold, char *values, og_sizes sizes);

#endif

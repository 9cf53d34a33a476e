/* A box is the part of an entry that a thread works on at a time: a range of each axis. */

#ifndef OG_BOXES_H
#define OG_BOXES_H

#include "program.h"

#define og_choose_box OG_PRIVATE(choose_box)
#define og_copy_from_box OG_PRIVATE(copy_from_box)
#define og_copy_to_box OG_PRIVATE(copy_to_box)
#define og_spread OG_PRIVATE(spread)

/* Short rows are handled a whole vector at a time, so an array is followed by spare bytes. */
enum { OG_SPARE_BYTES = OG_ROW_LANES * sizeof(double) + OG_CACHE_LINE };

/* A number for each axis. */
typedef struct {
  int64_t of[OG_AXIS_COUNT];
} og_sizes;

/* A box, within an array of those `sizes`. Both are laid out with the last axis innermost. */
typedef struct {
  og_sizes sizes, start, extent;
} og_box;

/* The sizes of an array that has only some axes. */
static inline og_sizes og_sizes_along(og_sizes sizes, uint32_t along) {
  for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) {
    if (!(along & OG_BIT(axis))) sizes.of[axis] = 1;
  }
  return sizes;
}

static inline og_box og_box_along(const og_box *box, uint32_t along) {
  og_box part = {og_sizes_along(box->sizes, along), box->start, og_sizes_along(box->extent, along)};
  for (int32_t axis = 0; axis < OG_AXIS_COUNT; ++axis) {
    if (!(along & OG_BIT(axis))) part.start.of[axis] = 0;
  }
  return part;
}

static inline int64_t og_volume(og_sizes sizes) { return sizes.of[0] * sizes.of[1] * sizes.of[2]; }

/* A box's elements lie in its array in runs of this length. */
static inline int64_t og_run_length(const og_box *box) {
  const int64_t *extent = box->extent.of, *sizes = box->sizes.of;
  if (extent[2] != sizes[2]) return extent[2];
  return extent[1] != sizes[1] ? extent[1] * extent[2] : og_volume(box->extent);
}

/* Where in the array the box has its element number `offset`, which is the first of a row. */
static inline int64_t og_position(const og_box *box, int64_t offset) {
  const int64_t *start = box->start.of, *extent = box->extent.of, *sizes = box->sizes.of;
  const int64_t row = offset ? offset / extent[2] : 0, plane = row ? row / extent[1] : 0;
  const int64_t line = (start[0] + plane) * sizes[1] + start[1] + row - plane * extent[1];
  return line * sizes[2] + start[2];
}

/* The extent of the boxes, given the axes that are `reduced`. It never changes a result. */
og_sizes og_choose_box(og_sizes sizes, uint32_t reduced);

/* Between a box's packed values and their places in its array. */
void og_copy_from_box(char *array, const char *values, const og_box *box, int64_t itemsize);
void og_copy_to_box(char *values, const char *array, const og_box *box, int64_t itemsize);

/* Fills a box by repeating the values at `from` along the axes that they lack. */
void og_spread(char *to, og_sizes extent, const char *from, uint32_t along, int64_t itemsize);

#endif

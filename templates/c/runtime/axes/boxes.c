#include "boxes.h"

#include <string.h>

enum {
  /* Enough to make the cost of starting each loop small, and few enough to stay in the cache. */
  USUAL_BOX = 8 * OG_ROW_CHUNK,
  /* A box grows up to this, so that a reduction can end in it. */
  LARGEST_BOX = 1 << 16
};

static int64_t at_least_one(int64_t size) { return size > 1 ? size : 1; }

/* A box that has only part of an axis has whole chunks of a row. Of another axis it has a power of
 * two, which is whole chunks or lies within one. */
og_sizes og_choose_box(og_sizes sizes, uint32_t reduced) {
  og_sizes box = sizes;
  if (sizes.of[OG_ROW] > (reduced & OG_BIT(OG_ROW) ? LARGEST_BOX : USUAL_BOX)) {
    box.of[OG_ROW] = USUAL_BOX;
  }
  int64_t volume = at_least_one(box.of[OG_ROW]);
  for (int32_t axis = OG_ROW; axis-- > 0;) {
    const int64_t size = sizes.of[axis];
    /* Reducing a short axis outside the box would leave an array nearly as large as a tensor. */
    const bool stays_whole = reduced & OG_BIT(axis) && size > 0 && size <= OG_COLUMN_CHUNK &&
                             og_volume(sizes) / size > LARGEST_BOX && volume * size <= LARGEST_BOX;
    if (size > USUAL_BOX / volume && size > 1 && !stays_whole) {
      for (box.of[axis] = 1; 2 * box.of[axis] * volume <= USUAL_BOX;) box.of[axis] *= 2;
    }
    volume *= at_least_one(box.of[axis]);
  }
  return box;
}

void og_copy_from_box(char *array, const char *values, const og_box *box, int64_t itemsize) {
  const int64_t run = og_run_length(box);
  for (int64_t at = 0; at < og_volume(box->extent); at += run) {
    memcpy(array + og_position(box, at) * itemsize, values + at * itemsize,
           (size_t)(run * itemsize));
  }
}

void og_copy_to_box(char *values, const char *array, const og_box *box, int64_t itemsize) {
  const int64_t run = og_run_length(box);
  for (int64_t at = 0; at < og_volume(box->extent); at += run) {
    memcpy(values + at * itemsize, array + og_position(box, at) * itemsize,
           (size_t)(run * itemsize));
  }
}

/* Each row may spill into the next, which is filled after it. */
#define DEFINE_FILL_ROWS(name, word)                                           \
  static void name(word *to, const word *from, int64_t rows, int64_t length) { \
    for (int64_t row = 0; row < rows; ++row, to += length) {                   \
      const word value = from[row];                                            \
      for (int64_t start = 0; start < length; start += 8) {                    \
        for (int i = 0; i < 8; ++i) to[start + i] = value;                     \
      }                                                                        \
    }                                                                          \
  }

DEFINE_FILL_ROWS(fill_rows_of_floats, uint32_t)
DEFINE_FILL_ROWS(fill_rows_of_doubles, uint64_t)

/* Copies the first `bytes` until they are there `times` over. */
static void repeat(char *to, int64_t bytes, int64_t times) {
  for (int64_t done = bytes; done < bytes * times; done *= 2) {
    memcpy(to + done, to, (size_t)og_lesser(done, bytes * times - done));
  }
}

void og_spread(char *to, og_sizes extent, const char *from, uint32_t along, int64_t itemsize) {
  const og_sizes own = og_sizes_along(extent, along);
  const int64_t row_bytes = extent.of[2] * itemsize, plane_bytes = extent.of[1] * row_bytes;
  for (int64_t plane = 0; plane < own.of[0]; ++plane) {
    void *const first = to + plane * plane_bytes;
    const void *const source = from + plane * own.of[1] * own.of[2] * itemsize;
    if (own.of[2] == extent.of[2]) {
      memcpy(first, source, (size_t)(own.of[1] * row_bytes));
    } else if (itemsize == sizeof(float)) {
      fill_rows_of_floats(first, source, own.of[1], extent.of[2]);
    } else {
      fill_rows_of_doubles(first, source, own.of[1], extent.of[2]);
    }
    if (own.of[1] == 1) repeat(first, row_bytes, extent.of[1]);
  }
  if (own.of[0] == 1) repeat(to, plane_bytes, extent.of[0]);
}

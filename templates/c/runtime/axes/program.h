/* The work of a kernel with named axes, as instructions on numbered arrays. */

#ifndef OG_PROGRAM_H
#define OG_PROGRAM_H

#include "../fold.h"

/* The last named axis is always number OG_ROW. A kernel with fewer has first axes of size 1. */
enum { OG_AXIS_COUNT = 3, OG_ROW = OG_AXIS_COUNT - 1 };

typedef enum { OG_READ, OG_COMPUTE, OG_REDUCE, OG_WRITE } og_action;

typedef struct {
  int32_t count;
  const int32_t *numbers;
} og_arrays;

#define OG_ARRAYS(...)                                                            \
  {                                                                               \
    OG_COUNT(((const int32_t[]){__VA_ARGS__})), (const int32_t[]) { __VA_ARGS__ } \
  }

typedef struct {
  og_action action;
  uint32_t along; /* A bit for each axis that it goes over. */
  og_arrays takes, makes;

  int32_t tensor; /* To read or write. */

  /* A loop's `data` is by array. `loops` wants a value for each element from every array. `in_row`
   * goes along one row, and wants a single value from an array that lacks the row's axis. It
   * does not store a reduction's terms, but joins them to the running results that it is given:
   * one for each element, or for a reduction over the row, OG_ROW_LANES for each chunk. */
  og_loops loops, in_row;
  void (*prepare)(const og_entry *entry); /* NULL, or fills slots that the loops read. */
  int32_t cost;                           /* Roughly, the loop's operations for each element. */

  /* A reduction is over the axis that its result lacks. With none left, that goes in the slot. */
  og_reduction reduction;
  bool may_skip;
  int32_t needed_slot;
} og_instruction;

struct og_program {
  int32_t axis_count, array_count, instruction_count;
  const uint32_t *along; /* For each array. */
  const og_instruction *instructions;
};

#define og_program_runner OG_PRIVATE(program_runner)
extern const og_runner og_program_runner;

static inline uint32_t og_reduced_axes(const og_program *program, const og_instruction *it) {
  return it->action == OG_REDUCE ? it->along & ~program->along[it->makes.numbers[0]] : 0;
}

/* For a loop that has lanes: a stretch is then no longer than they are. */
OG_INLINE int64_t og_lanes_stretch(int64_t start, int64_t size, size_t itemsize,
                                   const uintptr_t *ahead, int tensors, bool in_row) {
  const int64_t end = og_stretch(start, size, itemsize, ahead, tensors);
  return in_row ? og_lesser(end, start + (int64_t)(OG_STRETCH_BYTES / itemsize)) : end;
}

/* The lane of element i, in the stretch from `start`. */
OG_INLINE int64_t og_lane(int64_t start, int64_t i) {
  const uint64_t chunk = (uint64_t)start / OG_ROW_CHUNK, lane = (uint64_t)start % OG_ROW_LANES;
  return (int64_t)(chunk * OG_ROW_LANES + lane) + (i - start);
}

/* Compiles a loop whose inline function has the parameter `in_row` both ways. */
#define OG_COMPILE_PACKED_AND_IN_ROW(name, widest)                                     \
  OG_INLINE void name##_packed(OG_LOOP_PARAMETERS) { name(OG_LOOP_ARGUMENTS, false); } \
  OG_INLINE void name##_in_row(OG_LOOP_PARAMETERS) { name(OG_LOOP_ARGUMENTS, true); }  \
  OG_COMPILE(name##_packed, widest) OG_COMPILE(name##_in_row, widest)

#endif

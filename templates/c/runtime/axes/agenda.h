/* Sorts a program's reductions and writes into traversals of one entry, as few as its sizes allow.
 *
 * A traversal goes over the boxes once. A reduction along an axis that the boxes have whole ends in
 * its box, so what needs it can follow at once. Any other ends after its traversal. Only the
 * results of reductions last from one traversal to the next: all else is computed again. */

#ifndef OG_AGENDA_H
#define OG_AGENDA_H

#include "folds.h"

#define og_agenda_bytes OG_PRIVATE(agenda_bytes)
#define og_next_traversal OG_PRIVATE(next_traversal)
#define og_overwrites_input OG_PRIVATE(overwrites_input)
#define og_start_agenda OG_PRIVATE(start_agenda)

typedef struct {
  bool is_pending; /* A reduction or write that is left to a later traversal. */
  bool is_due;     /* One that this traversal does. */
  bool runs;       /* It is due, or makes an array for one that is. */
} og_instruction_state;

typedef struct {
  int64_t offset; /* In the agenda's results; -1 unless a reduction's result outlives its box. */
  bool is_ready, is_wanted;
} og_array_state;

typedef struct {
  const og_program *program;
  og_entry entry;
  og_dtype precision;
  int64_t itemsize;
  og_sizes sizes, box;
  uint32_t whole;   /* The axes that every box has all of. */
  uint32_t reduced; /* Those that this traversal's reductions go over. */
  uint32_t along;   /* Those that it goes over. */
  og_array_state *arrays;
  og_instruction_state *instructions;
  char *results;
  int64_t result_bytes; /* What the traversals so far need there. */
} og_agenda;

static inline int64_t og_whole_lines(int64_t bytes) {
  return (bytes + OG_CACHE_LINE - 1) / OG_CACHE_LINE * OG_CACHE_LINE;
}

/* The agenda's own states take so much `memory`. Its results follow them. */
int64_t og_agenda_bytes(const og_program *program);
void og_start_agenda(og_agenda *agenda, const og_program *program, og_entry entry, char *memory);
/* False if nothing is left to do. */
bool og_next_traversal(og_agenda *agenda);

static inline og_axis_fold og_fold_of(const og_agenda *agenda, const og_instruction *it) {
  const int32_t axis = (int32_t)og_reduced_axes(agenda->program, it) / 2; /* Of bit 1, 2 or 4. */
  return (og_axis_fold){it->reduction.reducer, axis, agenda->precision, og_current_isa()};
}

static inline bool og_ends_in_box(const og_agenda *agenda, const og_instruction *it) {
  return og_reduced_axes(agenda->program, it) & agenda->whole;
}

/* Whether writing the tensor could change what the program reads. */
bool og_overwrites_input(const og_agenda *agenda, int32_t tensor);

#endif

/* The bytes that each tensor of a call takes up, and their order in memory. */

#ifndef OG_CLAIMS_H
#define OG_CLAIMS_H

#include "layout.h"

#define og_sort_claims OG_PRIVATE(sort_claims)

typedef struct {
  og_range bytes;
  int64_t entry;
  int32_t field;
  bool is_written;
} og_claim;

static inline bool og_is_later_argument(const og_claim *a, const og_claim *b) {
  return a->field != b->field ? a->field > b->field : a->entry > b->entry;
}

/* By first byte, and by argument where that is the same. `spare` has room for as many claims. */
void og_sort_claims(og_claim *claims, og_claim *spare, size_t count);

#endif

#include "overlap.h"

#include <stdlib.h>

#include "layout.h"

typedef struct {
  og_range bytes;
  int64_t entry;
  int32_t field;
} claim;

static int by_argument(const claim *a, const claim *b) {
  return a->field != b->field ? a->field - b->field : (a->entry > b->entry) - (a->entry < b->entry);
}

/* Ties go by argument, so that the message does not depend on the platform's qsort. */
static int by_address(const void *left, const void *right) {
  const claim *a = left, *b = right;
  if (a->bytes.first != b->bytes.first) return a->bytes.first < b->bytes.first ? -1 : 1;
  return by_argument(a, b);
}

/* A kernel reads an element before it writes it, so an output may be exactly an input. */
static bool is_also_output(const og_plan *plan, int32_t field, int64_t entry) {
  const og_op *op = plan->op;
  if (!op->kernel || op->tensors[field].access != OG_IN) return false;
  for (int32_t other = 0; other < op->tensor_count; ++other) {
    if (op->tensors[other].access == OG_OUT && !og_is_absent(plan, other) &&
        op->tensors[other].extent == op->tensors[field].extent &&
        og_same_view(og_tensor_at(plan, field, entry), og_tensor_at(plan, other, entry))) {
      return true;
    }
  }
  return false;
}

static bool is_written(const og_plan *plan, const claim *tensor) {
  return plan->op->tensors[tensor->field].access != OG_IN;
}

static og_status refuse(const og_plan *plan, const claim *a, const claim *b) {
  const bool blame_a = is_written(plan, a) && (!is_written(plan, b) || by_argument(a, b) > 0);
  const claim *written = blame_a ? a : b, *other = blame_a ? b : a;
  const og_name names[] = {og_tensor_name(plan, written->field, written->entry),
                           og_tensor_name(plan, other->field, other->entry)};
  return og_fail_naming(OG_BAD_VALUE, plan->op->name, names,
                        "@ is written, but overlaps @ in memory");
}

static og_status sweep(const og_plan *plan, const claim *claims, size_t count) {
  /* Of the claims so far, those that reach furthest. */
  const claim *any = NULL, *written = NULL;
  for (const claim *next = claims; next < claims + count; ++next) {
    const claim *rival = is_written(plan, next) ? any : written;
    if (rival && rival->bytes.end > next->bytes.first) return refuse(plan, rival, next);
    if (!any || next->bytes.end > any->bytes.end) any = next;
    if (is_written(plan, next)) written = next;
  }
  return OG_OK;
}

/* Returns the number of claims that it has added. */
static size_t add_claims(const og_plan *plan, const int64_t *numbers, claim *claims) {
  size_t count = 0;
  for (int32_t field = 0; field < plan->op->tensor_count; ++field) {
    const og_tensors tensors = og_tensors_of(plan, field);
    for (int64_t entry = 0; entry < tensors.size; ++entry) {
      if (og_size(&tensors.data[entry]) == 0 || is_also_output(plan, field, entry)) continue;
      const int64_t number = numbers && tensors.is_list ? numbers[entry] : entry;
      claims[count++] = (claim){og_bytes_of(&tensors.data[entry]), number, field};
    }
  }
  return count;
}

og_status og_check_overlap_among(const og_plan *const *plans, const int64_t *const *numbers,
                                 int64_t plan_count) {
  const og_op *op = plans[0]->op;
  int64_t most = 0;
  for (int64_t i = 0; i < plan_count; ++i) {
    for (int32_t field = 0; field < op->tensor_count; ++field) {
      most += og_tensors_of(plans[i], field).size;
    }
  }
  claim *claims = og_allocate(op, most, sizeof(claim));
  if (!claims) return OG_OUT_OF_MEMORY;

  size_t count = 0;
  for (int64_t i = 0; i < plan_count; ++i) {
    count += add_claims(plans[i], numbers ? numbers[i] : NULL, claims + count);
  }
  qsort(claims, count, sizeof(claim), by_address);
  const og_status status = sweep(plans[0], claims, count);
  free(claims);
  return status;
}

og_status og_check_overlap(const og_plan *plan) { return og_check_overlap_among(&plan, NULL, 1); }

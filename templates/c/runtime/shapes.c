#include "shapes.h"

#include "layout.h"

static bool is_rest(const og_op *op, int64_t item) {
  return item < 0 && op->axis_names[OG_AXIS(item)][0] == '.';
}

/* The part of the tensor's shape that an item of the declared one stands for. The rank must fit. */
static og_tensor part_of(const og_op *op, const og_shape *shape, const og_tensor *tensor,
                         int32_t at) {
  const int32_t rest = tensor->ndim - shape->length + 1;
  int32_t start = 0;
  for (int32_t i = 0; i < at; ++i) start += is_rest(op, shape->items[i]) ? rest : 1;
  const int32_t ndim = is_rest(op, shape->items[at]) ? rest : 1;
  return (og_tensor){.ndim = ndim, .shape = ndim ? tensor->shape + start : NULL};
}

static bool has_rank_and_literals(const og_op *op, const og_shape *shape, const og_tensor *tensor) {
  bool has_rest = false;
  for (int32_t at = 0; at < shape->length; ++at) has_rest |= is_rest(op, shape->items[at]);
  if (has_rest ? tensor->ndim < shape->length - 1 : tensor->ndim != shape->length) return false;
  for (int32_t at = 0; at < shape->length; ++at) {
    const int64_t item = shape->items[at];
    const og_tensor part = part_of(op, shape, tensor, at);
    if (item >= 0 && og_size(&part) != item) return false;
  }
  return true;
}

/* Inputs come first, so that an output which was allocated after a wrong one is not blamed. */
static int32_t field_in_turn(const og_op *op, int32_t turn) {
  const int32_t field = turn % op->tensor_count;
  const bool is_due = (op->tensors[field].access == OG_OUT) == (turn >= op->tensor_count);
  return is_due && op->tensors[field].shape ? field : -1;
}

/* The first of the entry's tensors to have the axis, which sets its sizes. */
static int32_t find_axis(const og_plan *plan, int64_t entry, int64_t item, og_tensor *sizes) {
  const og_op *op = plan->op;
  for (int32_t turn = 0; turn < 2 * op->tensor_count; ++turn) {
    const int32_t field = field_in_turn(op, turn);
    const og_tensor *tensor = field < 0 ? NULL : og_tensor_at(plan, field, entry);
    for (int32_t at = 0; tensor && at < op->tensors[field].shape->length; ++at) {
      if (op->tensors[field].shape->items[at] != item) continue;
      *sizes = part_of(op, op->tensors[field].shape, tensor, at);
      return field;
    }
  }
  *sizes = (og_tensor){.ndim = 0};
  return -1;
}

int64_t og_axis_size(const og_plan *plan, int64_t entry, int32_t axis) {
  og_tensor sizes;
  return find_axis(plan, entry, OG_AXIS(axis), &sizes) < 0 ? 0 : og_size(&sizes);
}

static og_status check_tensor(const og_plan *plan, int32_t field, int64_t entry) {
  const og_op *op = plan->op;
  const og_shape *shape = op->tensors[field].shape;
  const og_tensor *tensor = og_tensor_at(plan, field, entry);
  if (!tensor) return OG_OK;
  if (!has_rank_and_literals(op, shape, tensor)) {
    return og_fail_naming(OG_BAD_VALUE, op->name, OG_NAMES(og_tensor_name(plan, field, entry)),
                          "@ has shape %s, but must have shape %s", og_shape_text(tensor).text,
                          shape->text);
  }
  for (int32_t at = 0; at < shape->length; ++at) {
    const int64_t item = shape->items[at];
    if (item >= 0) continue;
    og_tensor expected, found = part_of(op, shape, tensor, at);
    const int32_t model = find_axis(plan, entry, item, &expected);
    if (og_same_shape(&found, &expected)) continue;
    const og_name names[] = {og_tensor_name(plan, field, entry),
                             og_tensor_name(plan, model, entry)};
    if (is_rest(op, item)) {
      return og_fail_naming(OG_BAD_VALUE, op->name, names, "@ has %s on axes ..., but @ has %s",
                            og_shape_text(&found).text, og_shape_text(&expected).text);
    }
    return og_fail_naming(OG_BAD_VALUE, op->name, names, "@ has %lld on axis %s, but @ has %lld",
                          (long long)og_size(&found), op->axis_names[OG_AXIS(item)],
                          (long long)og_size(&expected));
  }
  return OG_OK;
}

og_status og_check_named_shapes(const og_plan *plan) {
  const og_op *op = plan->op;
  int64_t entries = 1; /* A tensor outside the lists is checked against each of their entries. */
  for (int32_t field = 0; field < op->tensor_count; ++field) {
    const int64_t length = og_tensors_of(plan, field).size;
    if (op->tensors[field].shape && length > entries) entries = length;
  }
  for (int32_t turn = 0; turn < 2 * op->tensor_count; ++turn) {
    const int32_t field = field_in_turn(op, turn);
    if (field < 0) continue;
    for (int64_t entry = 0; entry < entries; ++entry) OG_TRY(check_tensor(plan, field, entry));
  }
  return OG_OK;
}

/* Checks a call's tensors: each on its own, then against the others of its entry. */

#include "layout.h"

og_tensors og_tensors_of(const og_plan *plan, int32_t field) {
  const og_type *type = plan->op->tensors[field].type;
  const char *value = (const char *)plan->args + plan->op->tensors[field].offset;
  og_tensors tensors = {NULL, 0, true, false};
  if (type->kind == OG_KIND_OPTIONAL) {
    tensors.present = *(const int32_t *)(const void *)value != 0;
    value += type->value_offset;
    type = type->item;
  }
  tensors.is_list = type->kind == OG_KIND_TUPLE;
  if (tensors.present) {
    const og_span single = {value, 1};
    const og_span span = tensors.is_list ? *(const og_span *)(const void *)value : single;
    tensors.data = span.data;
    tensors.size = span.size;
  }
  return tensors;
}

const og_tensor *og_tensor_at(const og_plan *plan, int32_t field, int64_t entry) {
  const og_tensors tensors = og_tensors_of(plan, field);
  return !tensors.is_list ? tensors.data : entry < tensors.size ? &tensors.data[entry] : NULL;
}

/* Fails with a message that begins with the tensor's name. */
#define REFUSE(status, format, ...)                                                      \
  og_fail(status, plan->op->name, "%s " format, og_tensor_name(plan, field, entry).text, \
          __VA_ARGS__)

static og_status count_entries(og_plan *plan) {
  const og_op *op = plan->op;
  const char *first = NULL;
  plan->entries = 1;
  for (int32_t field = 0; field < op->tensor_count; ++field) {
    const og_tensors list = og_tensors_of(plan, field);
    const char *name = op->tensors[field].name;
    if (!list.is_list || !list.present) continue;
    if (list.size < 0 || (list.size > 0 && !list.data)) {
      return og_fail(OG_BAD_VALUE, op->name, "%s has length %lld%s", name, (long long)list.size,
                     list.size < 0 ? ", but must have length 0 or more" : ", but null data");
    }
    if (!first) {
      first = name;
      plan->entries = list.size;
    } else if (op->kernel && list.size != plan->entries) {
      return og_fail(OG_BAD_VALUE, op->name, "%s has length %lld, but %s has length %lld", name,
                     (long long)list.size, first, (long long)plan->entries);
    }
  }
  return OG_OK;
}

/* Pinned memory is the CPU's, and managed memory is its GPU's. */
static og_device device_of(const og_tensor *tensor) {
  og_device device = tensor->device;
  if (device.type == OG_CUDA_MANAGED) device.type = OG_CUDA;
  if (device.type == OG_CUDA_HOST || device.type == OG_CPU) device = (og_device){OG_CPU, 0};
  return device;
}

static og_status check_alone(const og_plan *plan, int32_t field, int64_t entry,
                             const og_tensor *tensor) {
  OG_TRY(og_check_dtype(plan, field, entry));
  if (tensor->ndim < 0 || tensor->ndim > OG_MAX_RANK) {
    return REFUSE(OG_BAD_VALUE, "has %d axes, but must have 0 to %d", (int)tensor->ndim,
                  OG_MAX_RANK);
  }
  if (tensor->ndim > 0 && !tensor->shape) {
    return REFUSE(OG_BAD_VALUE, "has ndim %d, but a null shape", (int)tensor->ndim);
  }
  for (int32_t axis = 0; axis < tensor->ndim; ++axis) {
    if (tensor->shape[axis] < 0) {
      return REFUSE(OG_BAD_VALUE, "has shape %s, with a negative size", og_shape_text(tensor).text);
    }
  }
  if (!og_fits_in_memory(tensor)) {
    return REFUSE(OG_BAD_VALUE, "has shape %s, and spans more bytes than memory has",
                  og_shape_text(tensor).text);
  }
  if (og_size(tensor) == 0) return OG_OK;

  if (!tensor->data) {
    return REFUSE(OG_BAD_VALUE, "has shape %s, but no memory", og_shape_text(tensor).text);
  }
  if (device_of(tensor).type == OG_CUDA && og_is_misaligned(tensor)) {
    return REFUSE(OG_BAD_VALUE, "is not aligned to its elements of %d bytes, as it must be on cuda",
                  (int)og_itemsize(tensor));
  }
  if (plan->op->tensors[field].access != OG_IN && og_overlaps_itself(tensor)) {
    return REFUSE(OG_BAD_VALUE, "is written, but %s", "its elements overlap in memory");
  }
  return OG_OK;
}

static og_status check_each_alone(og_plan *plan) {
  int32_t first = -1; /* With first_entry, the tensor that sets the device. */
  int64_t first_entry = 0;
  plan->device = (og_device){OG_CPU, 0};
  for (int32_t field = 0; field < plan->op->tensor_count; ++field) {
    const og_tensors tensors = og_tensors_of(plan, field);
    for (int64_t entry = 0; entry < tensors.size; ++entry) {
      OG_TRY(check_alone(plan, field, entry, &tensors.data[entry]));
      const og_device device = device_of(&tensors.data[entry]);
      if (device.type != OG_CPU && device.type != OG_CUDA) {
        return REFUSE(OG_BAD_VALUE, "is on %s, but must be on cpu or cuda",
                      og_device_text(device).text);
      }
      /* A GPU is found from an address, so an empty tensor's may be unknown: a negative id. */
      const bool id_is_unknown = device.id < 0 && og_size(&tensors.data[entry]) == 0;
      if (first < 0 || (plan->device.id < 0 && device.type == plan->device.type)) {
        first = field;
        first_entry = entry;
        plan->device = device;
      } else if (device.type != plan->device.type ||
                 (device.id != plan->device.id && !id_is_unknown)) {
        return REFUSE(OG_BAD_VALUE, "is on %s, but %s is on %s", og_device_text(device).text,
                      og_tensor_name(plan, first, first_entry).text,
                      og_device_text(plan->device).text);
      }
    }
  }
  return OG_OK;
}

static og_status check_like(const og_plan *plan, int32_t field, int64_t entry,
                            const og_tensor *tensor, int32_t model_field) {
  const og_tensor *model = og_tensor_at(plan, model_field, entry);
  if (og_same_shape(tensor, model)) return OG_OK;
  return REFUSE(OG_BAD_VALUE, "has shape %s, but %s has shape %s", og_shape_text(tensor).text,
                og_tensor_name(plan, model_field, entry).text, og_shape_text(model).text);
}

static og_status check_hand_written(const og_plan *plan, int32_t field, int64_t entry,
                                    const og_tensor *tensor) {
  const og_tensor_field *spec = &plan->op->tensors[field];
  if (spec->has_rank && tensor->ndim != spec->rank) {
    return REFUSE(OG_BAD_VALUE, "has shape %s, but must have rank %d", og_shape_text(tensor).text,
                  (int)spec->rank);
  }
  og_order order;
  og_index_order(tensor, &order);
  if (!spec->strided && og_size(tensor) > 0 && !og_is_dense(tensor, &order)) {
    return REFUSE(OG_BAD_VALUE, "is strided, but must be %s", "C-contiguous");
  }
  if (!spec->like) return OG_OK;
  return check_like(plan, field, entry, tensor, (int32_t)(spec->like - plan->op->tensors));
}

static og_status check_shapes(const og_plan *plan, int32_t field, int32_t first_per_element) {
  const og_tensor_field *spec = &plan->op->tensors[field];
  const og_tensors tensors = og_tensors_of(plan, field);
  if (spec->like && tensors.present) {
    const int64_t expected = og_tensors_of(plan, (int32_t)(spec->like - plan->op->tensors)).size;
    if (tensors.size != expected) {
      return og_fail(OG_BAD_VALUE, plan->op->name, "%s has length %lld, but %s has length %lld",
                     spec->name, (long long)tensors.size, spec->like->name, (long long)expected);
    }
  }
  for (int64_t entry = 0; entry < tensors.size; ++entry) {
    const og_tensor *tensor = &tensors.data[entry];
    if (spec->extent == OG_PER_ELEMENT) {
      OG_TRY(check_like(plan, field, entry, tensor, first_per_element));
    } else if (spec->extent == OG_PER_CALL && og_size(tensor) != 1) {
      return REFUSE(OG_BAD_VALUE, "has shape %s, but must hold one value",
                    og_shape_text(tensor).text);
    } else if (spec->extent == OG_PER_ENTRY &&
               (tensor->ndim != 1 || tensor->shape[0] != plan->entries)) {
      return REFUSE(OG_BAD_VALUE, "has shape %s, but must have shape (%lld,), one value per entry",
                    og_shape_text(tensor).text, (long long)plan->entries);
    }
    if (!plan->op->kernel) OG_TRY(check_hand_written(plan, field, entry, tensor));
  }
  return OG_OK;
}

og_status og_check_tensors(og_plan *plan) {
  OG_TRY(count_entries(plan));
  OG_TRY(check_each_alone(plan));
  for (int32_t field = 0; field < plan->op->tensor_count; ++field) {
    OG_TRY(check_shapes(plan, field, og_leading_field(plan->op)));
  }
  return og_check_overlap(plan);
}

/* What the Python package needs beyond the public API. It is built into that package only, and
 * needs no Python header. */

#include <stdlib.h>
#include <string.h>

#include "runtime/kernel.h"
#include "runtime/layout.h"

#if defined(_WIN32)
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

extern const og_op *const OG_PRIVATE(operators)[];
extern const char *const OG_PRIVATE(digests)[];

/* "name digest" for the runtime and for each operator, then NULL. */
EXPORT const char *const *og_python_digests(void) { return OG_PRIVATE(digests); }

EXPORT void og_python_free(og_plan *plan) {
  if (plan) og_plan_release(plan);
  free(plan);
}

/* The plan is to be freed whatever the status. */
EXPORT int32_t og_python_plan(int32_t index, const void *args, og_plan **plan) {
  const og_op *op = OG_PRIVATE(operators)[index];
  *plan = og_allocate(op, 1, sizeof(og_plan));
  return (int32_t)(*plan ? og_plan_tensors(*plan, op, args) : OG_OUT_OF_MEMORY);
}

EXPORT int32_t og_python_plan_params(og_plan *plan) { return (int32_t)og_plan_params(plan); }

EXPORT int32_t og_python_run(og_plan *plan) { return (int32_t)og_plan_run(plan); }

/* Whether the planned parameters make the kernel take a total, or else a reduction. */
EXPORT int32_t og_python_needs(const og_plan *plan, int32_t total) {
  const og_kernel *kernel = plan->op->kernel;
  for (int32_t i = 0; kernel && i < kernel->step_count; ++i) {
    const og_step *step = &kernel->steps[i];
    if ((total ? step->term != NULL : step->reduction_count > 0) && og_plan_needs(plan, step))
      return 1;
  }
  return 0;
}

EXPORT void og_python_waive_bounds(og_plan *plan, const bool *params) { plan->unbounded = params; }

EXPORT int32_t og_python_check_overlap(const og_plan *const *plans, const int64_t *const *numbers,
                                       int64_t count) {
  return (int32_t)og_check_overlap_among(plans, numbers, count);
}

/* Python rounds to float between these two, so the caller's mode has no say in that either. */
EXPORT uint64_t og_python_enter_ieee(void) { return og_enter_ieee(); }

EXPORT void og_python_leave_ieee(uint64_t mode) { og_leave_ieee(mode); }

/* ---- Describing many tensors at once ----
 *
 * Python needs a microsecond to read one tensor's attributes; these need some tens of nanoseconds,
 * which lets a bound call look at every tensor every time. They run with the GIL held. */

enum { UNCHANGED, CHANGED, NOT_READ };

typedef struct {
  void *const *objects;
  int64_t count;
  og_tensor *tensors; /* What was found last time, to be brought up to date. */
  int64_t *sizes;     /* Room for their shapes and strides. */
  int64_t room;
} reading;

/* Copies `found` to `kept`, and its shape and strides to `sizes`. Says whether that changed it. */
static bool update(og_tensor *kept, og_tensor found, int64_t *sizes) {
  bool changed = false;
  for (int32_t axis = 0; axis < found.ndim; ++axis) {
    changed |= sizes[axis] != found.shape[axis];
    changed |= sizes[found.ndim + axis] != found.strides[axis];
    sizes[axis] = found.shape[axis];
    sizes[found.ndim + axis] = found.strides[axis];
  }
  found.shape = sizes;
  found.strides = sizes + found.ndim;
  changed |= memcmp(kept, &found, sizeof found) != 0;
  *kept = found;
  return changed;
}

typedef int reader(void *object, og_tensor *tensor, const void *context);

OG_INLINE int32_t read_all(const reading *job, reader *read, const void *context) {
  bool changed = false;
  int64_t used = 0;
  for (int64_t i = 0; i < job->count; ++i) {
    og_tensor found;
    if (read(job->objects[i], &found, context) != 0) return NOT_READ;
    if (og_dtype_of(&found) == OG_ANY_DTYPE || (found.ndim > 0 && !found.strides)) return NOT_READ;
    if (used + 2 * found.ndim > job->room) return NOT_READ;
    changed |= update(&job->tensors[i], found, job->sizes + used);
    used += 2 * found.ndim;
  }
  return changed ? CHANGED : UNCHANGED;
}

/* The start of DLPack's DLPackExchangeAPI, major version 1. */
typedef struct {
  uint32_t major, minor;
  void *previous_api, *allocate, *export_managed, *import_managed;
  int (*describe)(void *object, og_tensor *tensor);
} exchange_api;

static int read_exchanged(void *object, og_tensor *tensor, const void *context) {
  const exchange_api *api = context;
  return api->major == 1 && api->describe ? api->describe(object, tensor) : -1;
}

EXPORT int32_t og_python_read_exchanged(const reading *job, const exchange_api *api) {
  return read_all(job, read_exchanged, api);
}

/* Whether each tensor, `offsets[i]` elements into a buffer of `bytes[i]`, ends within it. */
EXPORT int32_t og_python_all_within(const reading *job, const int64_t *offsets,
                                    const int64_t *bytes) {
  for (int64_t i = 0; i < job->count; ++i) {
    const og_tensor *tensor = &job->tensors[i];
    const int64_t reach = (int64_t)(og_bytes_of(tensor).end - og_address(tensor));
    if (og_size(tensor) > 0 && offsets[i] * og_itemsize(tensor) + reach > bytes[i]) return 0;
  }
  return 1;
}

/* What follows the object header in NumPy's PyArrayObject_fields, the same in NumPy 1 and 2. */
typedef struct {
  char *data;
  int ndim;
  const intptr_t *shape, *byte_strides;
  void *base, *dtype;
  int flags;
} numpy_array;

typedef struct {
  int64_t header_size, required_flags, dtype_count;
  const void *const *dtype_objects;
  const og_dlpack_dtype *dtypes;
} numpy_rules;

typedef struct {
  const numpy_rules *rules;
  int64_t *shape, *strides;
} numpy_context;

static int read_numpy(void *object, og_tensor *tensor, const void *context) {
  const numpy_context *out = context;
  const numpy_rules *rules = out->rules;
  const numpy_array *array = (const void *)((const char *)object + rules->header_size);
  int64_t known = 0;
  while (known < rules->dtype_count && rules->dtype_objects[known] != array->dtype) ++known;
  if (known == rules->dtype_count || array->ndim > OG_MAX_RANK) return -1;
  if ((array->flags & rules->required_flags) != rules->required_flags) return -1;

  *tensor = (og_tensor){
      array->data, {OG_CPU, 0}, array->ndim, rules->dtypes[known], out->shape, out->strides, 0};
  const intptr_t itemsize = tensor->dtype.bits / 8;
  for (int axis = 0; axis < array->ndim; ++axis) {
    out->shape[axis] = array->shape[axis];
    out->strides[axis] = array->byte_strides[axis] / itemsize;
    if (array->byte_strides[axis] % itemsize != 0) return -1;
  }
  return 0;
}

EXPORT int32_t og_python_read_numpy(const reading *job, const numpy_rules *rules) {
  int64_t shape[OG_MAX_RANK], strides[OG_MAX_RANK];
  const numpy_context context = {rules, shape, strides};
  return read_all(job, read_numpy, &context);
}

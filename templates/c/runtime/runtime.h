/* The part of the library that is the same for every operator.
 *
 * An operator is a constant og_op. A call becomes a plan: the arguments are checked, dtypes are
 * picked, and a table gets one row per entry. The CPU runs that table; CUDA uploads it. */

#ifndef OG_RUNTIME_H
#define OG_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "config.h"
#include "machine.h"
#include "platform.h"
#include "symbols.h"

#define OG_COUNT(array) ((int32_t)(sizeof(array) / sizeof((array)[0])))

/* Returns from the calling function unless the status is OG_OK. */
#define OG_TRY(call)                            \
  do {                                          \
    const og_status og_status_ = (call);        \
    if (og_status_ != OG_OK) return og_status_; \
  } while (0)

/* ---- Arguments, laid out as in the public header ---- */

enum { OG_CPU = 1, OG_CUDA = 2, OG_CUDA_HOST = 3, OG_CUDA_MANAGED = 13 };
enum { OG_EVERY_ENTRY = -1 };

typedef struct {
  int32_t type, id;
} og_device;

typedef struct {
  uint8_t code, bits;
  uint16_t lanes;
} og_dlpack_dtype;

typedef struct {
  void *data;
  og_device device;
  int32_t ndim;
  og_dlpack_dtype dtype;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
} og_tensor;

typedef struct {
  const void *data;
  int64_t size;
} og_span;

/* ---- Operators ---- */

typedef enum {
  OG_KIND_BOOL,
  OG_KIND_SIGNED,
  OG_KIND_UNSIGNED,
  OG_KIND_FLOATING,
  OG_KIND_TEXT,
  OG_KIND_TUPLE,
  OG_KIND_OPTIONAL,
  OG_KIND_TENSOR
} og_kind;

typedef struct og_type {
  og_kind kind;
  size_t size;
  const struct og_type *item;
  size_t value_offset; /* Of an optional's value. */
} og_type;

typedef union {
  int64_t i;
  uint64_t u;
  double f;
} og_number;

typedef enum { OG_MIN, OG_MAX, OG_ABOVE, OG_BELOW } og_relation;

typedef struct {
  og_relation relation;
  og_number limit;
  const char *text; /* As in "at least 0". NULL ends a list of bounds. */
} og_bound;

typedef struct {
  const char *name;
  const og_type *type;
  size_t offset;
  bool per_entry;
  int32_t length; /* 0 for any. */
  const og_bound *bounds;
} og_param_field;

typedef enum { OG_IN, OG_INOUT, OG_OUT } og_access;

/* What a tensor holds one value for. OG_ANY_SHAPE is for hand-written operators. */
typedef enum { OG_PER_ELEMENT, OG_PER_ENTRY, OG_PER_CALL, OG_ANY_SHAPE } og_extent;

typedef struct og_tensor_field {
  const char *name;
  const og_type *type;
  size_t offset;
  og_access access;
  og_extent extent;
  bool strided, has_rank;
  int32_t rank;
  const struct og_tensor_field *like;
  const og_param_field *when; /* An optimizer's state is given just when this is not zero. */
} og_tensor_field;

typedef struct og_kernel og_kernel;

typedef struct {
  const char *name;
  const char *signature;
  uint64_t fingerprint;
  int32_t tensor_count, param_count, combination_count;
  const og_tensor_field *tensors;
  const og_param_field *params;
  const uint8_t *combinations; /* A row of tensor_count dtypes for each. */
  const og_kernel *kernel;
  int32_t (*function)(const void *args); /* The hand-written one, if there is one. */
  size_t args_size;                      /* Of what that takes. */
} og_op;

/* ---- Plans ---- */

/* The columns of a plan's table. One address per tensor field starts at OG_ADDRESSES. */
enum {
  OG_SIZE,
  OG_FIRST_CHUNK,
  OG_COMBINATION,
  OG_SCATTERED, /* A bit for each tensor that is not dense in the entry's memory order. */
  OG_ADDRESSES
};

typedef struct {
  int64_t entries;
  int64_t rows; /* At least one, so that per-call results exist when there are no entries. */
  int64_t columns, slot_count;
  int64_t *table; /* rows x columns */
  double *slots;  /* rows x slot_count */
  og_device device;
  int64_t elements, chunks;
  const og_op *op;
  const void *args;
  const bool *unbounded; /* NULL, or for each parameter whether a real may pass its bounds. */
} og_plan;

static inline int64_t *og_row(const og_plan *plan, int64_t entry) {
  return plan->table + entry * plan->columns;
}

static inline og_dtype og_row_dtype(const og_plan *plan, int64_t entry, int32_t tensor) {
  const og_op *op = plan->op;
  return (og_dtype)
      op->combinations[og_row(plan, entry)[OG_COMBINATION] * op->tensor_count + tensor];
}

static inline void *og_row_address(const og_plan *plan, int64_t entry, int32_t tensor) {
  return (void *)(uintptr_t)og_row(plan, entry)[OG_ADDRESSES + tensor];
}

static inline int64_t og_lesser(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int64_t og_chunks_in(int64_t size) { return (size + OG_CHUNK - 1) / OG_CHUNK; }

/* A kernel's first required per-element tensor, which sets an entry's shape and memory order. */
static inline int32_t og_leading_field(const og_op *op) {
  int32_t field = 0;
  for (; field < op->tensor_count; ++field) {
    const og_tensor_field *it = &op->tensors[field];
    if (it->extent == OG_PER_ELEMENT && it->type->kind != OG_KIND_OPTIONAL) break;
  }
  return field;
}

/* plan.c. `args` must outlive the plan, which is to be released whatever the status. */
og_status og_plan_tensors(og_plan *plan, const og_op *op, const void *args);
og_status og_plan_params(og_plan *plan);
og_status og_plan_run(og_plan *plan);
void og_plan_release(og_plan *plan);
og_status og_call(const og_op *op, const void *args);

/* params.c */
og_status og_check_params(const og_plan *plan);

/* tensors.c */
typedef struct {
  const og_tensor *data;
  int64_t size;
  bool present, is_list;
} og_tensors;

og_tensors og_tensors_of(const og_plan *plan, int32_t field);
/* The field's tensor that serves the entry, or NULL. */
const og_tensor *og_tensor_at(const og_plan *plan, int32_t field, int64_t entry);
og_status og_check_tensors(og_plan *plan);

static inline bool og_is_absent(const og_plan *plan, int32_t field) {
  return plan->op->tensors[field].type->kind == OG_KIND_OPTIONAL &&
         !og_tensors_of(plan, field).present;
}

/* dtypes.c */
og_dtype og_dtype_of(const og_tensor *tensor); /* OG_ANY_DTYPE if it is none of ours. */
size_t og_dtype_size(og_dtype dtype);
og_status og_check_dtype(const og_plan *plan, int32_t field, int64_t entry);
/* `combination` comes in as a guess and goes out as the answer. */
og_status og_pick_combination(const og_plan *plan, int64_t entry, int64_t *combination);

/* overlap.c */
og_status og_check_overlap(const og_plan *plan);
/* Of several plans of one operator. Its message calls entry e of plan p `numbers[p][e]`. */
og_status og_check_overlap_among(const og_plan *const *plans, const int64_t *const *numbers,
                                 int64_t plan_count);

/* cpu.c */
og_status og_run_on_cpu(og_plan *plan);

/* hand_written.c */
og_status og_run_hand_written(const og_plan *plan);

/* errors.c */
typedef struct {
  char text[200];
} og_text;

/* Starts the thread's message, as "op: ...", and returns `status`. */
og_status og_fail(og_status status, const char *op, const char *format, ...) OG_PRINTF(3);
void og_append(const char *format, ...) OG_PRINTF(1);
const char *og_last_error(void);
og_text og_tensor_name(const og_plan *plan, int32_t field, int64_t entry);
og_text og_shape_text(const og_tensor *tensor);
og_text og_device_text(og_device device);
og_text og_real_text(double value, bool is_float);
/* Zeroed memory, or NULL with the error set. */
void *og_allocate(const og_op *op, int64_t count, size_t size);

#endif

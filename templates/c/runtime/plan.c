#include "plan.h"

#include <stdlib.h>

#include "hand_written.h"
#include "kernel.h"
#include "layout.h"
#include "params.h"
#include "tensors.h"

static og_status check_fingerprint(const og_op *op, const void *args) {
  if (!args) return og_fail(OG_BAD_VALUE, op->name, "the arguments are null");
  if (*(const uint64_t *)args == op->fingerprint) return OG_OK;
  return og_fail(OG_WRONG_SIGNATURE, op->name,
                 "the caller was built for another signature, or did not start from ARGS_INIT. "
                 "This library has\n%s",
                 op->signature);
}

static og_status fill_row(og_plan *plan, int64_t entry) {
  const og_op *op = plan->op;
  const int32_t leader = og_leading_field(op);
  const og_tensor *lead = og_tensor_at(plan, leader, entry);
  int64_t *row = og_row(plan, entry);
  og_order order;
  if (lead) og_memory_order(lead, &order);
  row[OG_SIZE] = lead ? og_size(lead) : 0;
  row[OG_FIRST_CHUNK] = plan->chunks;
  if (row[OG_SIZE] > INT64_MAX - OG_CHUNK - plan->elements) {
    return og_fail(OG_BAD_VALUE, op->name, "the tensors have more than 2**63 elements together");
  }
  plan->elements += row[OG_SIZE];
  plan->chunks += og_chunks_in(row[OG_SIZE]);

  for (int32_t field = 0; field < op->tensor_count; ++field) {
    const og_tensor *tensor = og_tensor_at(plan, field, entry);
    if (!tensor || og_size(tensor) == 0) continue;
    uint64_t address = og_address(tensor);
    if (op->tensors[field].extent == OG_PER_ENTRY) {
      address += (uint64_t)(entry * og_stride(tensor, 0) * og_itemsize(tensor));
    }
    row[OG_ADDRESSES + field] = (int64_t)address;
    if (op->tensors[field].extent != OG_PER_ELEMENT || og_is_dense(tensor, &order)) continue;
    row[OG_SCATTERED] |= (int64_t)1 << field;
    if (plan->device.type == OG_CUDA) {
      const og_name names[] = {og_tensor_name(plan, field, entry),
                               og_tensor_name(plan, leader, entry)};
      og_fail_naming(OG_BAD_VALUE, op->name, names, "@ is strided, but on cuda it must be dense");
      if (field != leader) og_append_naming(names + 1, ", in the layout of @");
      return OG_BAD_VALUE;
    }
  }
  return OG_OK;
}

/* A hand-written operator has no table, and its lists may differ in length. */
static og_status check_combinations(const og_plan *plan) {
  int64_t longest = 1, combination = 0;
  for (int32_t field = 0; field < plan->op->tensor_count; ++field) {
    const int64_t size = og_tensors_of(plan, field).size;
    if (size > longest) longest = size;
  }
  for (int64_t entry = 0; entry < longest; ++entry) {
    OG_TRY(og_pick_combination(plan, entry, &combination));
  }
  return OG_OK;
}

og_status og_plan_tensors(og_plan *plan, const og_op *op, const void *args) {
  *plan = (og_plan){.op = op, .args = args};
  OG_TRY(check_fingerprint(op, args));
  OG_TRY(og_check_tensors(plan));
  if (!op->kernel) return check_combinations(plan);

  plan->rows = plan->entries ? plan->entries : 1;
  plan->columns = OG_ADDRESSES + op->tensor_count;
  plan->slot_count = op->kernel->slot_count;
  plan->table = og_allocate(op, plan->rows, (size_t)plan->columns * sizeof(int64_t));
  plan->slots = og_allocate(op, plan->rows, (size_t)plan->slot_count * sizeof(double));
  if (!plan->table || !plan->slots) return OG_OUT_OF_MEMORY;

  int64_t combination = 0;
  for (int64_t entry = 0; entry < plan->rows; ++entry) {
    OG_TRY(og_pick_combination(plan, entry, &combination));
    og_row(plan, entry)[OG_COMBINATION] = combination;
    OG_TRY(fill_row(plan, entry));
  }
  return OG_OK;
}

og_status og_plan_params(og_plan *plan) {
  const og_kernel *kernel = plan->op->kernel;
  const og_float_mode mode = og_enter_ieee();
  const og_status status = og_check_params(plan);
  if (status == OG_OK && kernel && kernel->prepare) {
    for (int64_t index = 0; index < plan->rows; ++index) {
      const og_entry entry = og_entry_at(plan, index);
      kernel->prepare(&entry);
    }
  }
  og_leave_ieee(mode);
  return status;
}

og_status og_plan_run(og_plan *plan) {
  const og_op *op = plan->op;
  OG_TRY(og_plan_params(plan));
  if (!op->kernel && !op->function) {
    return og_fail(OG_NOT_IMPLEMENTED, op->name,
                   "not implemented for cpu; 'opgen stub' writes a function to start from");
  }
  if (plan->device.type != OG_CPU) {
    return og_fail(OG_BAD_VALUE, op->name, "the tensors are on %s, but the C API runs on cpu only",
                   og_device_text(plan->device).text);
  }
  return op->kernel ? og_run_on_cpu(plan) : og_run_hand_written(plan);
}

void og_plan_release(og_plan *plan) {
  free(plan->table);
  free(plan->slots);
}

og_status og_call(const og_op *op, const void *args) {
  og_plan plan;
  og_status status = og_plan_tensors(&plan, op, args);
  if (status == OG_OK) status = og_plan_run(&plan);
  og_plan_release(&plan);
  return status;
}

/* A plan run on the CPU a step at a time, so that Python can join the results of several. */

#include "../runtime/cpu.h"
#include "extension.h"

static const og_step *step_numbered(const py_plan *self, Py_ssize_t index) {
  const og_kernel *kernel = self->op->kernel;
  if (self->is_planned && kernel && index >= 0 && index < kernel->step_count) {
    return &kernel->steps[index];
  }
  if (!PyErr_Occurred()) PyErr_BadArgument();
  return NULL;
}

/* Runs the plan as if its kernel were `part`. */
static PyObject *run_part(py_plan *self, const og_kernel *part) {
  og_op op = *self->op;
  og_plan plan = self->plan;
  op.kernel = part;
  plan.op = &op;
  return py_run_on_cpu(self, og_run_on_cpu, &plan) ? py_none() : NULL;
}

static int32_t result_count(const og_step *step) { return step->term ? 1 : step->reduction_count; }

static PyObject *results_of(const og_plan *plan, const og_step *step) {
  const int32_t count = result_count(step);
  PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(plan->entries * count * 8));
  char *next = bytes ? PyBytes_AsString(bytes) : NULL;
  const og_float_mode mode = og_enter_ieee();
  for (int64_t index = 0; next && index < plan->entries; ++index) {
    const og_entry entry = og_entry_at(plan, index);
    for (int32_t i = 0; i < count; ++i, next += sizeof(double)) {
      const double value = step->term ? step->term(&entry) : entry.slots[step->reductions[i].slot];
      memcpy(next, &value, sizeof value);
    }
  }
  og_leave_ieee(mode);
  return bytes;
}

PyObject *py_run_step(py_plan *self, PyObject *index) {
  const og_step *step = step_numbered(self, PyLong_AsSsize_t(index));
  if (!step) return NULL;
  if (!step->term) {
    og_step for_every_entry = *step;
    for_every_entry.may_skip = false;
    og_kernel part = *self->op->kernel;
    part.steps = &for_every_entry;
    part.step_count = 1;
    part.finish = NULL;
    part.result_count = 0;
    PyObject *done = run_part(self, &part);
    if (!done) return NULL;
    Py_DECREF(done);
  }
  return results_of(&self->plan, step);
}

PyObject *py_put_results(py_plan *self, PyObject *arguments) {
  Py_ssize_t index, size;
  const char *next;
  if (!PyArg_ParseTuple(arguments, "ny#", &index, &next, &size)) return NULL;
  const og_step *step = step_numbered(self, index);
  if (!step) return NULL;
  const og_plan *plan = &self->plan;
  if (size != 8 * (step->term ? 1 : plan->entries * step->reduction_count)) {
    return PyErr_BadArgument(), NULL;
  }
  for (int64_t row = 0; step->term && row < plan->rows; ++row) {
    memcpy(&og_entry_at(plan, row).slots[step->slot], next, sizeof(double));
  }
  for (int64_t row = 0; row < plan->entries; ++row) {
    for (int32_t i = 0; i < step->reduction_count; ++i, next += sizeof(double)) {
      memcpy(&og_entry_at(plan, row).slots[step->reductions[i].slot], next, sizeof(double));
    }
  }
  return py_none();
}

PyObject *py_store_results(py_plan *self, PyObject *unused) {
  (void)unused;
  if (!self->is_planned || !self->op->kernel) return PyErr_BadArgument(), NULL;
  og_kernel part = *self->op->kernel;
  part.step_count = 0;
  return run_part(self, &part);
}

static PyObject *describe_step(const og_plan *plan, const og_step *step) {
  PyObject *reducers = PyTuple_New(result_count(step));
  for (int32_t i = 0; reducers && i < result_count(step); ++i) {
    const bool is_sum = step->term || step->reductions[i].reducer == OG_SUM;
    PyObject *name = PyUnicode_FromString(is_sum ? "sum" : "amax");
    if (!name || PyTuple_SetItem(reducers, i, name) < 0) Py_CLEAR(reducers);
  }
  return Py_BuildValue("NNN", PyBool_FromLong(step->term != NULL), reducers,
                       PyBool_FromLong(og_plan_needs(plan, step)));
}

PyObject *py_steps(py_plan *self, PyObject *unused) {
  (void)unused;
  if (!self->is_planned) return PyErr_BadArgument(), NULL;
  const og_kernel *kernel = self->op->kernel;
  PyObject *steps = PyList_New(kernel ? kernel->step_count : 0);
  for (int32_t i = 0; steps && kernel && i < kernel->step_count; ++i) {
    PyObject *step = describe_step(&self->plan, &kernel->steps[i]);
    if (!step || PyList_SetItem(steps, i, step) < 0) Py_CLEAR(steps);
  }
  return steps;
}

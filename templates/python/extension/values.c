/* Python's values to the arguments' struct, and back. Only plain values that their C type holds are
 * taken here. Any other goes to Python, which makes it plain or says why it cannot. */

#include "extension.h"

/* From here on, a double rounds to an infinite float. */
#define FLOAT_OVERFLOW 0x1.FFFFFFp127

void py_free_blocks(py_plan *self) {
  while (self->blocks) {
    py_block *next = self->blocks->next;
    PyMem_Free(self->blocks);
    self->blocks = next;
  }
}

/* ---- Writing. These return false to decline, with or without an exception. ---- */

static void *new_block(py_plan *self, size_t bytes) {
  py_block *block = PyMem_Calloc(1, sizeof(py_block) + bytes);
  if (!block) return PyErr_NoMemory();
  block->next = self->blocks;
  self->blocks = block;
  return block->values;
}

static bool write_real(const og_type *type, PyObject *value, void *to) {
  if (!PyFloat_CheckExact(value) && !PyLong_CheckExact(value)) return false;
  const double number = PyFloat_AsDouble(value);
  if (number == -1 && PyErr_Occurred()) return false;
  if (type->size == sizeof(double)) return *(double *)to = number, true;
  if (fabs(number) >= FLOAT_OVERFLOW && !isinf(number)) return false;
  return *(float *)to = (float)number, true;
}

static bool write_integer(const og_type *type, PyObject *value, void *to) {
  if (!PyLong_CheckExact(value)) return false;
  const bool is_signed = type->kind == OG_KIND_SIGNED;
  const uint64_t bits =
      is_signed ? (uint64_t)PyLong_AsLongLong(value) : PyLong_AsUnsignedLongLong(value);
  if (bits == UINT64_MAX && PyErr_Occurred()) return false;
  if (type->size == sizeof(uint64_t)) return *(uint64_t *)to = bits, true;
  *(uint32_t *)to = (uint32_t)bits;
  return bits + (is_signed ? UINT64_C(1) << 31 : 0) <= UINT32_MAX;
}

static bool write_text(py_plan *self, PyObject *value, void *to) {
  if (!PyBytes_CheckExact(value)) return false;
  const size_t bytes = (size_t)PyBytes_Size(value) + 1;
  char *copy = new_block(self, bytes);
  return copy && (*(char **)to = memcpy(copy, PyBytes_AsString(value), bytes));
}

static bool write_value(py_plan *self, const og_type *type, bool per_entry, PyObject *value,
                        void *to);

static bool write_tuple(py_plan *self, const og_type *item, bool per_entry, PyObject *value,
                        og_span *to) {
  const bool is_list = PyList_CheckExact(value), is_tuple = PyTuple_CheckExact(value);
  if (per_entry && !is_list) {
    char *one = new_block(self, item->size);
    *to = (og_span){one, OG_EVERY_ENTRY};
    if (one && write_value(self, item, false, value, one)) return true;
  }
  if (!(is_list || is_tuple) || PyErr_Occurred()) return false;
  const Py_ssize_t count = PySequence_Size(value);
  char *items = new_block(self, (size_t)count * item->size);
  *to = (og_span){items, count};
  for (Py_ssize_t i = 0; items && i < count; ++i) {
    PyObject *member = is_list ? PyList_GetItem(value, i) : PyTuple_GetItem(value, i);
    if (!write_value(self, item, false, member, items + (size_t)i * item->size)) return false;
  }
  return items != NULL;
}

static bool write_value(py_plan *self, const og_type *type, bool per_entry, PyObject *value,
                        void *to) {
  switch (type->kind) {
    case OG_KIND_FLOATING: return write_real(type, value, to);
    case OG_KIND_BOOL: return *(int32_t *)to = value == Py_True, PyBool_Check(value);
    case OG_KIND_TEXT: return write_text(self, value, to);
    case OG_KIND_TUPLE: return write_tuple(self, type->item, per_entry, value, to);
    case OG_KIND_OPTIONAL:
      *(int32_t *)to = value != Py_None;
      return value == Py_None ||
             write_value(self, type->item, per_entry, value, (char *)to + type->value_offset);
    default: return write_integer(type, value, to);
  }
}

static bool write_param(py_plan *self, int32_t index, PyObject *value) {
  const og_param_field *field = &self->op->params[index];
  void *member = self->args + field->offset;
  if (write_value(self, field->type, field->per_entry, value, member)) return true;
  PyErr_Clear();
  PyObject *plain = PyObject_CallMethod(self->slow_path, "convert", "iO", index, value);
  const bool written = plain && write_value(self, field->type, field->per_entry, plain, member);
  if (!written && !PyErr_Occurred()) PyErr_BadInternalCall();
  Py_XDECREF(plain);
  return written;
}

bool py_write_params(py_plan *self, PyObject *values) {
  py_free_blocks(self);
  /* The caller's rounding mode has no say in how a double becomes a float. */
  const og_float_mode mode = og_enter_ieee();
  bool written = true;
  for (int32_t index = 0; written && index < self->op->param_count; ++index) {
    PyObject *value = PySequence_GetItem(values, index);
    written = value && write_param(self, index, value);
    Py_XDECREF(value);
  }
  og_leave_ieee(mode);
  return written;
}

/* ---- Reading back ---- */

static PyObject *read_value(const py_plan *self, const og_type *type, const void *from);

static PyObject *read_tuple(const py_plan *self, const og_type *item, og_span span) {
  const bool serves_all = span.size == OG_EVERY_ENTRY;
  const Py_ssize_t count = (Py_ssize_t)(serves_all ? self->plan.entries : span.size);
  PyObject *tuple = PyTuple_New(count);
  for (Py_ssize_t i = 0; tuple && i < count; ++i) {
    const size_t offset = serves_all ? 0 : (size_t)i * item->size;
    PyObject *member = read_value(self, item, (const char *)span.data + offset);
    if (!member || PyTuple_SetItem(tuple, i, member) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *read_value(const py_plan *self, const og_type *type, const void *from) {
  const bool wide = type->size == 8;
  switch (type->kind) {
    case OG_KIND_FLOATING:
      return PyFloat_FromDouble(wide ? *(const double *)from : (double)*(const float *)from);
    case OG_KIND_UNSIGNED:
      return PyLong_FromUnsignedLongLong(wide ? *(const uint64_t *)from : *(const uint32_t *)from);
    case OG_KIND_TEXT: return PyUnicode_FromString(*(const char *const *)from);
    case OG_KIND_TUPLE: return read_tuple(self, type->item, *(const og_span *)from);
    case OG_KIND_OPTIONAL:
      if (!*(const int32_t *)from) return py_none();
      return read_value(self, type->item, (const char *)from + type->value_offset);
    default: return PyLong_FromLongLong(wide ? *(const int64_t *)from : *(const int32_t *)from);
  }
}

PyObject *py_read_params(const py_plan *self) {
  PyObject *tuple = PyTuple_New(self->op->param_count);
  const og_float_mode mode = og_enter_ieee();
  for (int32_t index = 0; tuple && index < self->op->param_count; ++index) {
    const og_param_field *field = &self->op->params[index];
    PyObject *value = read_value(self, field->type, self->args + field->offset);
    if (!value || PyTuple_SetItem(tuple, index, value) < 0) Py_CLEAR(tuple);
  }
  og_leave_ieee(mode);
  return tuple;
}

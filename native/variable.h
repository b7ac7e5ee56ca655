// The storage of a variable. The GIL guards every field.
#pragma once

#include <cstdint>

#include "python_api.h"

namespace headrace {

struct VariableCell {
  PyObject ob_base;
  PyObject* name;
  PyObject* value;  // An array, or null before the first assignment.
  PyObject* weak_references;
  uint64_t version;  // No two assignments in a process share one, even to different variables.
  // The thread in the middle of an update, which may be overwriting `value` without the GIL.
  unsigned long writer;
  int waiting;
  int process;  // Tells `writer` and `waiting` from those that a fork left behind.
};

extern PyTypeObject* variable_cell_type;

// The cell behind a resource tensor's array, or null if it holds something else.
inline VariableCell* cell_of(PyObject* handle) {
  PyArrayObject* array = as_array(handle);
  if (!PyArray_Check(handle) || PyArray_TYPE(array) != NPY_OBJECT || PyArray_NDIM(array) != 0) {
    return nullptr;
  }
  PyObject* item = *static_cast<PyObject**>(PyArray_DATA(array));
  bool is_cell = item && Py_IS_TYPE(item, variable_cell_type);
  return is_cell ? reinterpret_cast<VariableCell*>(item) : nullptr;
}

// Returns, with the GIL, once no other thread is updating any of the cells. Until the GIL is next
// released the caller may take their values, replace them, or become their writer.
void wait_for_cells(VariableCell* const* cells, size_t count);

// Replaces the value, taking over the caller's reference. Wait for the cell first.
void store_in_cell(VariableCell* cell, PyObject* value);

int add_variable_cell(PyObject* module);

}  // namespace headrace

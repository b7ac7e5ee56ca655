// Reads and makes the Python core's eager tensors, through the offsets of their slots.
#pragma once

#include "../python_api.h"

namespace headrace {

struct CoreTypes {
  PyTypeObject* tensor = nullptr;
  PyTypeObject* variable = nullptr;
  PyTypeObject* dtype = nullptr;
  Py_ssize_t value_offset = 0;
  Py_ssize_t dtype_offset = 0;
};

inline CoreTypes core_types;

inline PyObject*& slot_at(PyObject* object, Py_ssize_t offset) {
  return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + offset);
}

inline PyObject* value_of(PyObject* tensor) { return slot_at(tensor, core_types.value_offset); }
inline PyObject* dtype_of(PyObject* tensor) { return slot_at(tensor, core_types.dtype_offset); }

// Whether it is an eager tensor whose value is in host memory.
inline bool is_host_tensor(PyObject* object) {
  return Py_IS_TYPE(object, core_types.tensor) && value_of(object) && dtype_of(object) &&
         PyArray_Check(value_of(object));
}

// A new tensor, or null with an exception set. Both arguments are borrowed.
inline PyObject* new_tensor(PyObject* array, PyObject* dtype) {
  PyObject* tensor = core_types.tensor->tp_alloc(core_types.tensor, 0);
  if (tensor) {
    slot_at(tensor, core_types.value_offset) = Py_NewRef(array);
    slot_at(tensor, core_types.dtype_offset) = Py_NewRef(dtype);
  }
  return tensor;
}

}  // namespace headrace

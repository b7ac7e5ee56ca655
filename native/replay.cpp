#include "replay.h"

#include <cstdint>

namespace headrace {
namespace {

// In the order of `_BUILT_IN` in sizes.py. Later numbers stand for Python functions.
enum Operation { kAdd, kSubtract, kMultiply, kDivide, kModulo, kLess, kLessEqual, kEqual, kCall };

struct Step {
  int64_t operation, x, y, result;
};

// False on overflow, on division by zero, or if a comparison differs from what `*result` holds.
bool apply(int64_t operation, int64_t x, int64_t y, int64_t* result) {
  switch (operation) {
    case kAdd:
      return !__builtin_add_overflow(x, y, result);
    case kSubtract:
      return !__builtin_sub_overflow(x, y, result);
    case kMultiply:
      return !__builtin_mul_overflow(x, y, result);
    case kLess:
      return *result == (x < y);
    case kLessEqual:
      return *result == (x <= y);
    case kEqual:
      return *result == (x == y);
  }
  if (y == 0 || x == INT64_MIN) return false;
  const bool rounded_up = x % y != 0 && (x < 0) != (y < 0);  // Python rounds down.
  *result = operation == kDivide ? x / y - rounded_up : x % y + (rounded_up ? y : 0);
  return true;
}

}  // namespace

PyObject* replay(PyObject*, PyObject* args) {
  const char *step_bytes, *value_bytes;
  Py_ssize_t steps_size, values_size;
  PyObject *functions, *inputs;
  if (!PyArg_ParseTuple(args, "y#y#O!O!", &step_bytes, &steps_size, &value_bytes, &values_size,
                        &PyList_Type, &functions, &PyList_Type, &inputs)) {
    return nullptr;
  }
  Ref copy(PyBytes_FromStringAndSize(value_bytes, values_size));
  if (!copy) return nullptr;
  auto* values = reinterpret_cast<int64_t*>(PyBytes_AS_STRING(copy.get()));
  const Py_ssize_t count = values_size / sizeof(int64_t);
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(inputs) && i < count; ++i) {
    values[i] = PyLong_AsLongLong(PyList_GET_ITEM(inputs, i));
  }
  const auto* step = reinterpret_cast<const Step*>(step_bytes);
  for (const Step* end = step + steps_size / sizeof(Step); step != end; ++step) {
    const long long x = values[step->x], y = values[step->y];
    if (step->operation < kCall) {
      if (!apply(step->operation, x, y, values + step->result)) Py_RETURN_NONE;
      continue;
    }
    PyObject* function = PyList_GetItem(functions, step->operation - kCall);
    auto call = [&] { return PyObject_CallFunction(function, "LL", x, y); };
    Ref result(function ? may_wait_for_gil(call) : nullptr);
    if (!result) return nullptr;
    values[step->result] = PyLong_AsLongLong(result.get());
  }
  return PyErr_Occurred() ? nullptr : copy.release();
}

}  // namespace headrace

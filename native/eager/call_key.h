// Summarizes an op call as bytes. Calls with equal summaries are converted and run alike.
// Each `add` returns false if the call cannot be summarized, and never sets an exception.
#pragma once

#include <cstdint>
#include <cstring>

#include "tensor.h"

namespace headrace {

class CallKey {
 public:
  bool add_word(int64_t word) { return add_bytes(&word, sizeof word); }
  bool add_tag(char tag) { return add_bytes(&tag, 1); }
  bool add_identity(const void* object) { return add_bytes(&object, sizeof object); }

  bool add_shape(PyObject* array) {
    int rank = PyArray_NDIM(as_array(array));
    return add_tag(static_cast<char>(rank)) &&
           add_bytes(PyArray_DIMS(as_array(array)), rank * sizeof(npy_intp));
  }

  bool add_elements(PyObject* object) {
    PyArrayObject* array = as_array(object);
    return PyArray_IS_C_CONTIGUOUS(array) && PyArray_ISNOTSWAPPED(array) &&
           add_bytes(PyArray_DATA(array), PyArray_NBYTES(array));
  }

  // An attribute, or an input that is given as plain Python or as a small integer array.
  bool add_value(PyObject* value, int depth = 0) {
    if (value == Py_None || PyBool_Check(value) || Py_IS_TYPE(value, core_types.dtype)) {
      return add_tag('o') && add_identity(value);  // These live as long as the process.
    }
    if (PyLong_CheckExact(value)) {
      int overflow;
      int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
      return !overflow && add_tag('i') && add_word(number);
    }
    if (PyFloat_CheckExact(value)) {
      double number = PyFloat_AS_DOUBLE(value);
      return add_tag('f') && add_bytes(&number, sizeof number);
    }
    if (PyUnicode_CheckExact(value) && PyUnicode_IS_COMPACT_ASCII(value)) {
      Py_ssize_t length = PyUnicode_GET_LENGTH(value);
      return add_tag('s') && add_word(length) && add_bytes(PyUnicode_DATA(value), length);
    }
    if (PyArray_CheckExact(value)) {
      return PyArray_ISINTEGER(as_array(value)) && PyArray_SIZE(as_array(value)) <= kMaxItems &&
             add_tag('a') && add_word(PyArray_TYPE(as_array(value))) && add_shape(value) &&
             add_elements(value);
    }
    if (!PyList_CheckExact(value) && !PyTuple_CheckExact(value)) return false;
    Py_ssize_t count = PySequence_Fast_GET_SIZE(value);
    bool fits = depth < 2 && count <= kMaxItems && add_tag('l') && add_word(count);
    for (Py_ssize_t i = 0; fits && i < count; ++i) {
      fits = add_value(PySequence_Fast_GET_ITEM(value, i), depth + 1);
    }
    return fits;
  }

  PyObject* to_bytes() const { return PyBytes_FromStringAndSize(data_, size_); }

  bool equals(PyObject* bytes) const {
    return static_cast<size_t>(PyBytes_GET_SIZE(bytes)) == size_ &&
           std::memcmp(PyBytes_AS_STRING(bytes), data_, size_) == 0;
  }

 private:
  static constexpr Py_ssize_t kMaxItems = 16;

  bool add_bytes(const void* bytes, size_t count) {
    if (count > sizeof data_ - size_) return false;
    if (count) std::memcpy(data_ + size_, bytes, count);
    size_ += count;
    return true;
  }

  size_t size_ = 0;
  char data_[2048];
};

}  // namespace headrace

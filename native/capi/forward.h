// Calls a Python function with the arguments of a C function, each converted by its type.
//
//   handle (TF_Graph* ...)  the Python object itself, to which the caller holds a reference
//   TF_Output, TF_Input     (operation, index)
//   TF_Tensor*              (dtype, dims, bytes or a tuple of bytes)
//   array with a length     a tuple, or bytes
//   pointer to results      a list for Python to fill, which is copied back
//   other pointer           its address
//   returned struct         its bytes
//   TF_Status*              not passed: it receives the exception
#pragma once

#include "capi/interpreter.h"
// Python.h must come first.
#include <cstring>
#include <string_view>
#include <type_traits>

#include "capi/guard.h"

namespace headrace::capi {

template <class T>
constexpr bool is_handle = false;
template <class T, class... Options>
constexpr bool is_one_of = (std::is_same_v<T, Options> || ...);
template <class T>
using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;

struct Entry {
  const char* name;
  PyObject* function = nullptr;
};

// Drops the caller's reference to a handle at the end of the call.
struct Taken {
  void* handle;
  ~Taken();
};

template <class T>
T* borrowed(T* handle) {
  Taken taken{handle};
  return handle;
}

template <class T>
struct Span {
  const T* items;
  int64_t count;
};

template <class T>
Span<T> span(const T* items, int64_t count) {
  return {items, count};
}

template <class T>
struct Updated {
  T* number;
};

template <class T>
Updated<T> updated(T* number) {
  return {number};
}

PyObject* shared(const void* object);  // A new reference to it, or to None for null.
PyObject* tensor_to_python(const TF_Tensor* tensor);
TF_Tensor* tensor_from_python(PyObject* value);
std::string_view bytes_of(PyObject* value);
bool is_running(const Entry& entry, TF_Status* status);
PyObject* call(Entry& entry, PyObject* arguments);
void report_exception(const Entry& entry, TF_Status* status);

template <class T>
PyObject* to_python(Span<T> array);

template <class T>
PyObject* to_python(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return py.PyFloat_FromDouble(value);
  } else if constexpr (is_one_of<T, TF_Output, TF_Input>) {
    return py.Py_BuildValue("(Ni)", shared(value.oper), value.index);
  } else if constexpr (!std::is_pointer_v<T>) {
    return py.PyLong_FromLongLong(static_cast<long long>(value));
  } else if constexpr (is_handle<Pointee<T>>) {
    return shared(value);
  } else if constexpr (std::is_same_v<Pointee<T>, TF_Tensor>) {
    return value ? tensor_to_python(value) : shared(nullptr);
  } else if constexpr (std::is_same_v<T, const char*>) {
    return value ? py.PyUnicode_DecodeUTF8(value, std::strlen(value), "surrogateescape")
                 : shared(nullptr);
  } else if constexpr (std::is_same_v<T, const TF_Buffer*>) {
    return value ? to_python(span(value->data, value->length)) : to_python(span("", 0));
  } else {
    return py.PyLong_FromLongLong(reinterpret_cast<intptr_t>(value));
  }
}

// A negative count gives None, and so does a null array that should have items.
template <class T>
PyObject* to_python(Span<T> array) {
  if (array.count < 0 || (array.count && !array.items)) return shared(nullptr);
  if constexpr (is_one_of<T, void, char>) {
    return py.PyBytes_FromStringAndSize(static_cast<const char*>(array.items), array.count);
  } else {
    PyObject* tuple = py.PyTuple_New(array.count);
    for (int64_t i = 0; tuple && i < array.count; ++i) {
      py.PyTuple_SetItem(tuple, i, to_python(array.items[i]));
    }
    return tuple;
  }
}

template <class T>
PyObject* to_python(Updated<T> value) {
  return py.Py_BuildValue("[N]", to_python(*value.number));
}

template <class T>
T from_python(PyObject* value) {
  if (value == py.none) return T{};
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(py.PyFloat_AsDouble(value));
  } else if constexpr (is_one_of<T, TF_Output, TF_Input>) {
    return {from_python<TF_Operation*>(py.PyTuple_GetItem(value, 0)),
            from_python<int>(py.PyTuple_GetItem(value, 1))};
  } else if constexpr (std::is_class_v<T>) {
    T result{};
    bytes_of(value).copy(reinterpret_cast<char*>(&result), sizeof result);
    return result;
  } else if constexpr (!std::is_pointer_v<T>) {
    return static_cast<T>(py.PyLong_AsLongLong(value));
  } else if constexpr (std::is_same_v<T, TF_Operation*>) {
    return reinterpret_cast<T>(value);  // Its graph holds it.
  } else if constexpr (is_handle<Pointee<T>>) {
    return reinterpret_cast<T>(shared(value));
  } else if constexpr (std::is_same_v<T, TF_Tensor*>) {
    return tensor_from_python(value);
  } else if constexpr (std::is_same_v<T, TF_Buffer*>) {
    return new_buffer(bytes_of(value).data(), bytes_of(value).size());
  } else if constexpr (std::is_same_v<T, const char*>) {
    return py.PyUnicode_AsUTF8(value);  // Python returns only strings that something holds.
  } else {
    return reinterpret_cast<T>(py.PyLong_AsLongLong(value));
  }
}

template <class T>
constexpr bool receives_results = std::is_pointer_v<T> &&
                                  !std::is_const_v<std::remove_pointer_t<T>> &&
                                  !is_handle<Pointee<T>> && !is_one_of<T, void*, TF_Tensor*>;

template <class T>
PyObject* argument(T value) {
  if constexpr (receives_results<T>) return py.PyList_New(0);
  return to_python(value);
}

template <class T>
void copy_back([[maybe_unused]] T target, [[maybe_unused]] PyObject* list) {
  if constexpr (receives_results<T>) {
    for (Py_ssize_t i = 0; target && i < py.PyList_Size(list); ++i) {
      PyObject* item = py.PyList_GetItem(list, i);
      if constexpr (std::is_same_v<T, TF_Buffer*>) {
        fill_buffer(target, bytes_of(item).data(), bytes_of(item).size());
      } else {
        target[i] = from_python<Pointee<T>>(item);
      }
    }
  }
}

template <class T>
void copy_back(Updated<T> target, PyObject* list) {
  copy_back(target.number, list);
}

template <class R, class... Args>
R forward_unguarded(Entry& entry, TF_Status* status, Args... args) {
  if (!is_running(entry, status)) return failed<R>();
  Gil gil;
  Object arguments(py.PyTuple_New(sizeof...(Args)));
  [[maybe_unused]] Py_ssize_t given = 0, copied = 0;
  if (arguments) (py.PyTuple_SetItem(arguments, given++, argument(args)), ...);
  Object result(call(entry, arguments));
  if (result) {
    (copy_back(args, py.PyTuple_GetItem(arguments, copied++)), ...);
  }
  if (!py.PyErr_Occurred()) {
    if (status) TF_SetStatus(status, TF_OK, "");
    if constexpr (std::is_void_v<R>) {
      return;
    } else {
      R value = from_python<R>(result);
      if (!py.PyErr_Occurred()) return value;
    }
  }
  report_exception(entry, status);
  return failed<R>();
}

template <class R, class... Args>
R forward(Entry& entry, TF_Status* status, Args... args) {
  return guarded(entry.name, status, [&] { return forward_unguarded<R>(entry, status, args...); });
}

}  // namespace headrace::capi

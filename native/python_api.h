// The CPython and NumPy C APIs, set up to be shared by the module's source files.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL headrace_numpy_api
#ifndef HEADRACE_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <unistd.h>

#include <cstddef>
#include <utility>

namespace headrace {

inline PyArrayObject* as_array(PyObject* object) {
  return reinterpret_cast<PyArrayObject*>(object);
}

// Owns one reference, or none.
class Ref {
 public:
  Ref() = default;
  explicit Ref(PyObject* owned) : object_(owned) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { Py_XDECREF(object_); }

  static Ref borrow(PyObject* object) { return Ref(Py_XNewRef(object)); }
  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  PyObject* object_ = nullptr;
};

// For a call that may wait for the GIL. Once Python is shutting down, that ends a daemon thread by
// unwinding its stack, where destructors would free objects without the GIL. It stops here instead.
template <class F>
auto may_wait_for_gil(F call) {
  struct Guard {
    bool has_returned = false;
    ~Guard() {
      while (!has_returned) pause();
    }
  } guard;
  auto result = call();
  guard.has_returned = true;
  return result;
}

inline void retake_gil(PyThreadState* thread) {
  may_wait_for_gil([thread] { return PyEval_RestoreThread(thread), 0; });
}

// Calls with the arguments up to the first null one.
inline PyObject* call_python(PyObject* function, PyObject* first, PyObject* second = nullptr) {
  return may_wait_for_gil(
      [=] { return PyObject_CallFunctionObjArgs(function, first, second, nullptr); });
}

// An uninitialized array of plain values that stays on the stack when it is short.
template <class T, size_t kInline = 32>
class SmallArray {
 public:
  explicit SmallArray(size_t size) : data_(size <= kInline ? inline_ : new T[size]) {}
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;
  ~SmallArray() {
    if (data_ != inline_) delete[] data_;
  }
  T* data() { return data_; }
  T& operator[](size_t index) { return data_[index]; }

 private:
  T* data_;
  T inline_[kInline];
};

template <class F>
PyType_Slot type_slot(int id, F* pointer) {
  return {id, reinterpret_cast<void*>(pointer)};
}

// Creates a type and adds it to the module. Null on failure.
inline PyTypeObject* add_type(PyObject* module, const char* name, size_t size, unsigned long flags,
                              PyType_Slot* slots) {
  PyType_Spec spec = {name, static_cast<int>(size), 0,
                      static_cast<unsigned>(Py_TPFLAGS_DEFAULT | flags), slots};
  auto* type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  return type && PyModule_AddType(module, type) == 0 ? type : nullptr;
}

// The last step of a deallocator.
inline void free_object(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

}  // namespace headrace

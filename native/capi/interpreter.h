// Starts or joins Python. The library is not linked to it, since the process may have its own.
#pragma once

#include <Python.h>

#include <string>

// clang-format off
#define HEADRACE_PYTHON_FUNCTIONS(X) \
  X(Py_IsInitialized) X(Py_GetVersion) X(PyPreConfig_InitPythonConfig) X(Py_PreInitialize) \
  X(PyConfig_InitPythonConfig) X(PyConfig_SetBytesString) X(Py_InitializeFromConfig) \
  X(PyConfig_Clear) X(PyStatus_Exception) X(PyEval_SaveThread) X(PyGILState_Ensure) \
  X(PyGILState_Release) X(PyImport_ImportModule) X(PySys_GetObject) X(PyObject_GetAttrString) \
  X(PyObject_CallObject) X(PyObject_Str) X(Py_IncRef) X(Py_DecRef) X(Py_BuildValue) \
  X(PyErr_Occurred) X(PyErr_Fetch) X(PyErr_NormalizeException) X(PyErr_Clear) \
  X(PyTuple_New) X(PyTuple_SetItem) X(PyTuple_GetItem) X(PyTuple_Size) X(PyList_New) \
  X(PyList_Append) X(PyList_GetItem) X(PyList_Size) X(PyLong_FromLongLong) X(PyLong_AsLongLong) \
  X(PyFloat_FromDouble) X(PyFloat_AsDouble) X(PyBytes_FromStringAndSize) \
  X(PyBytes_AsStringAndSize) X(PyUnicode_DecodeFSDefault) X(PyUnicode_DecodeUTF8) \
  X(PyUnicode_AsUTF8)
// clang-format on

namespace headrace::capi {

struct Python {
#define HEADRACE_MEMBER(name) decltype(&::name) name = nullptr;
  HEADRACE_PYTHON_FUNCTIONS(HEADRACE_MEMBER)
#undef HEADRACE_MEMBER
  PyObject* none = nullptr;
};

extern Python py;

// Empty once Python runs, and otherwise the reason why it does not.
const std::string& start_python();

// `headrace._capi`, or null with an exception set. Needs the GIL.
PyObject* api_module();

struct Gil {
  PyGILState_STATE state = py.PyGILState_Ensure();
  ~Gil() { py.PyGILState_Release(state); }
};

// Owns one reference.
struct Object {
  PyObject* pointer;
  explicit Object(PyObject* owned) : pointer(owned) {}
  Object(const Object&) = delete;
  ~Object() { py.Py_DecRef(pointer); }
  operator PyObject*() const { return pointer; }
};

}  // namespace headrace::capi

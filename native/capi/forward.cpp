#include "capi/forward.h"

namespace headrace::capi {

Taken::~Taken() {
  if (!handle || !py.Py_IsInitialized()) return;  // A host may have finalised its own Python.
  Gil gil;
  py.Py_DecRef(static_cast<PyObject*>(handle));
}

PyObject* shared(const void* object) {
  PyObject* result = object ? static_cast<PyObject*>(const_cast<void*>(object)) : py.none;
  py.Py_IncRef(result);
  return result;
}

std::string_view bytes_of(PyObject* value) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  py.PyBytes_AsStringAndSize(value, &data, &size);
  return {data, static_cast<size_t>(size)};
}

PyObject* tensor_to_python(const TF_Tensor* tensor) {
  int64_t count = TF_TensorElementCount(tensor);
  PyObject* content;
  if (tensor->dtype == TF_STRING) {
    auto* strings = static_cast<const TF_TString*>(TF_TensorData(tensor));
    content = py.PyTuple_New(count);
    for (int64_t i = 0; content && i < count; ++i) {
      auto text = span(TF_StringGetDataPointer(strings + i), TF_StringGetSize(strings + i));
      py.PyTuple_SetItem(content, i, to_python(text));
    }
  } else {
    content = to_python(span(TF_TensorData(tensor), count * TF_DataTypeSize(tensor->dtype)));
  }
  PyObject* dims = to_python(span(tensor->dims.data(), tensor->dims.size()));
  return py.Py_BuildValue("(iNN)", static_cast<int>(tensor->dtype), dims, content);
}

TF_Tensor* tensor_from_python(PyObject* value) {
  auto dtype = from_python<TF_DataType>(py.PyTuple_GetItem(value, 0));
  PyObject* shape = py.PyTuple_GetItem(value, 1);
  PyObject* content = py.PyTuple_GetItem(value, 2);
  std::vector<int64_t> dims(py.PyTuple_Size(shape));
  for (size_t i = 0; i < dims.size(); ++i) {
    dims[i] = from_python<int64_t>(py.PyTuple_GetItem(shape, i));
  }
  if (dtype == TF_STRING) {
    std::unique_ptr<TF_Tensor> tensor(new_string_tensor(dims, py.PyTuple_Size(content)));
    auto* strings = static_cast<TF_TString*>(tensor->data.get());
    for (Py_ssize_t i = 0; i < py.PyTuple_Size(content); ++i) {
      std::string_view text = bytes_of(py.PyTuple_GetItem(content, i));
      copy_string(strings + i, text.data(), text.size());
    }
    return tensor.release();
  }
  std::string_view bytes = bytes_of(content);
  TF_Tensor* tensor = allocate_tensor(dtype, dims.data(), dims.size(), bytes.size());
  if (tensor) bytes.copy(static_cast<char*>(TF_TensorData(tensor)), bytes.size());
  return tensor;
}

bool is_running(const Entry& entry, TF_Status* status) {
  const std::string& failure = start_python();
  if (failure.empty() && py.Py_IsInitialized()) return true;
  const char* reason = failure.empty() ? "Python has shut down." : failure.c_str();
  report(entry.name, status, TF_FAILED_PRECONDITION, reason);
  return false;
}

PyObject* call(Entry& entry, PyObject* arguments) {
  if (py.PyErr_Occurred()) return nullptr;
  if (!entry.function && api_module()) {
    entry.function = py.PyObject_GetAttrString(api_module(), entry.name);
  }
  return entry.function ? py.PyObject_CallObject(entry.function, arguments) : nullptr;
}

void report_exception(const Entry& entry, TF_Status* status) {
  PyObject *type, *error, *traceback;
  py.PyErr_Fetch(&type, &error, &traceback);
  py.PyErr_NormalizeException(&type, &error, &traceback);
  Object owned[] = {Object(type), Object(error), Object(traceback)};
  static Entry describe{"status_of"};
  Object arguments(py.Py_BuildValue("(O)", error));
  Object answer(call(describe, arguments));
  if (answer) {
    report(entry.name, status, from_python<TF_Code>(py.PyTuple_GetItem(answer, 0)),
           bytes_of(py.PyTuple_GetItem(answer, 1)).data());
  } else {  // The package itself did not load.
    py.PyErr_Clear();
    Object text(py.PyObject_Str(error));
    const char* message = text ? py.PyUnicode_AsUTF8(text) : nullptr;
    report(entry.name, status, TF_INTERNAL, message ? message : "headrace did not load.");
  }
  py.PyErr_Clear();
}

}  // namespace headrace::capi

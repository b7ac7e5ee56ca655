#include "csv.h"

#include <charconv>
#include <cstdint>
#include <cstring>
#include <new>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {
namespace {

using Bytes = std::string_view;

struct Format {
  char delimiter;
  bool quoted;
  Bytes missing;
  Py_ssize_t width;
};

struct Column {
  Py_ssize_t number;
  char kind;
  Ref values, gaps;
};

// Takes a field from the front of `rest`, up to its delimiter. One in quotes is put in `scratch`.
bool take_field(Bytes& rest, const Format& format, std::string& scratch, Bytes& field) {
  if (!format.quoted || rest.empty() || rest[0] != '"') {
    size_t end = 0;
    for (; end < rest.size() && rest[end] != format.delimiter; ++end) {
      if (rest[end] == '\r' || rest[end] == '\n' || (format.quoted && rest[end] == '"')) {
        return false;
      }
    }
    field = rest.substr(0, end);
    rest.remove_prefix(end);
    return true;
  }
  scratch.clear();
  while (true) {
    size_t end = rest.find('"', 1);
    if (end == Bytes::npos) return false;
    scratch += rest.substr(1, end - 1);
    rest.remove_prefix(end + 1);
    if (rest.empty() || rest[0] != '"') break;
    scratch += '"';
  }
  field = scratch;
  return rest.empty() || rest[0] == format.delimiter;
}

// Both sources of a field, bytes objects and strings, end in a null byte.
bool read_float(Bytes field, double& value) {
  char* end = nullptr;
  value = PyOS_string_to_double(field.data(), &end, nullptr);
  if (value == -1 && PyErr_Occurred()) return PyErr_Clear(), false;
  return end == field.data() + field.size();
}

bool store(Column& column, Py_ssize_t row, Bytes field, Bytes missing) {
  if (field.empty() || field == missing) {
    Ref number(PyLong_FromSsize_t(row));
    return number && PyList_Append(column.gaps.get(), number.get()) == 0;
  }
  void* slot = PyArray_GETPTR1(as_array(column.values.get()), row);
  if (column.kind == 'f') return read_float(field, *static_cast<double*>(slot));
  if (column.kind == 'i') {
    const char* end = field.data() + field.size();
    auto result = std::from_chars(field.data(), end, *static_cast<int64_t*>(slot));
    return result.ec == std::errc() && result.ptr == end;
  }
  PyObject* item = PyBytes_FromStringAndSize(field.data(), field.size());
  if (item) Py_XDECREF(std::exchange(*static_cast<PyObject**>(slot), item));
  return item != nullptr;
}

bool read_record(Bytes rest, Py_ssize_t row, const Format& format, std::vector<Column>& columns) {
  if (!rest.empty() && rest.back() == '\r') rest.remove_suffix(1);
  if (rest.empty() || rest.substr(0, 3) == "\xEF\xBB\xBF") return false;
  std::string scratch;
  auto next = columns.begin();
  for (Py_ssize_t number = 0;; ++number, rest.remove_prefix(1)) {
    Bytes field;
    if (!take_field(rest, format, scratch, field)) return false;
    if (next != columns.end() && next->number == number &&
        !store(*next++, row, field, format.missing)) {
      return false;
    }
    if (rest.empty()) return next == columns.end() && (!format.width || number + 1 == format.width);
  }
}

PyObject* read_columns(PyObject* records, const Format& format, PyObject* numbers, Bytes kinds) {
  npy_intp count = PyList_GET_SIZE(records);
  std::vector<Column> columns;
  for (char kind : kinds) {
    Py_ssize_t number = PyLong_AsSsize_t(PyList_GET_ITEM(numbers, columns.size()));
    if (PyErr_Occurred()) return nullptr;
    int type = kind == 'f' ? NPY_FLOAT64 : kind == 'i' ? NPY_INT64 : NPY_OBJECT;
    columns.push_back({number, kind, Ref(PyArray_ZEROS(1, &count, type, 0)), Ref(PyList_New(0))});
    if (!columns.back().values || !columns.back().gaps) return nullptr;
  }
  for (Py_ssize_t row = 0; row < count; ++row) {
    PyObject* item = PyList_GET_ITEM(records, row);
    if (!PyBytes_Check(item) ||
        !read_record(Bytes(PyBytes_AS_STRING(item), PyBytes_GET_SIZE(item)), row, format,
                     columns)) {
      return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
    }
  }
  Ref result(PyList_New(0));
  for (size_t i = 0; result && i < columns.size(); ++i) {
    Ref pair(PyTuple_Pack(2, columns[i].values.get(), columns[i].gaps.get()));
    if (!pair || PyList_Append(result.get(), pair.get()) != 0) return nullptr;
  }
  return result.release();
}

}  // namespace

PyObject* read_csv(PyObject*, PyObject* args) {
  PyObject *records, *numbers;
  const char *missing, *kinds;
  char delimiter;
  int quoted;
  Py_ssize_t missing_size, width, count;
  if (!PyArg_ParseTuple(args, "O!cpy#nO!y#", &PyList_Type, &records, &delimiter, &quoted, &missing,
                        &missing_size, &width, &PyList_Type, &numbers, &kinds, &count)) {
    return nullptr;
  }
  if (count != PyList_GET_SIZE(numbers) || std::strchr("\"\r\n", delimiter)) Py_RETURN_NONE;
  try {
    Format format{delimiter, quoted != 0, Bytes(missing, missing_size), width};
    return read_columns(records, format, numbers, Bytes(kinds, count));
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

}  // namespace headrace

#include "examples.h"

#include <cstdint>
#include <cstring>
#include <new>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace headrace {
namespace {

using Bytes = std::string_view;

enum Kind { kBytes = 1, kFloats = 2, kIntegers = 3 };

// These take from the front of `rest`, and return false if what is there does not fit.
bool take_varint(Bytes& rest, uint64_t& value) {
  value = 0;
  for (size_t i = 0; i < rest.size() && i < 10; ++i) {
    value |= static_cast<uint64_t>(rest[i] & 0x7F) << (7 * i);
    if (!(rest[i] & 0x80)) return rest.remove_prefix(i + 1), true;
  }
  return false;
}

bool take_field(Bytes& rest, int number, Bytes& contents) {
  if (rest.empty() || rest[0] != (number << 3 | 2)) return false;
  rest.remove_prefix(1);
  uint64_t size;
  if (!take_varint(rest, size) || size > rest.size()) return false;
  contents = rest.substr(0, size);
  rest.remove_prefix(size);
  return true;
}

struct Column {
  int kind;
  Bytes feature;  // In the current record.
  std::vector<int64_t> counts, integers;
  std::vector<Bytes> pieces;  // Strings, or runs of floats.
  int64_t total = 0;

  bool read_list(Bytes list, int64_t& count) {
    for (Bytes piece; !list.empty();) {
      if (!take_field(list, 1, piece) || (kind == kFloats && piece.size() % 4)) return false;
      if (kind != kIntegers) {
        pieces.push_back(piece);
        count += kind == kBytes ? 1 : piece.size() / 4;
        continue;
      }
      for (uint64_t value; !piece.empty(); ++count) {
        if (!take_varint(piece, value)) return false;
        integers.push_back(static_cast<int64_t>(value));
      }
    }
    return true;
  }

  bool finish_record() {
    Bytes rest = std::exchange(feature, Bytes()), list;
    int64_t& count = counts.emplace_back(rest.empty() ? -1 : 0);
    if (rest.empty()) return true;
    if (!take_field(rest, kind, list) || !rest.empty() || !read_list(list, count)) return false;
    total += count;
    return true;
  }
};

bool find_features(Bytes record, const std::unordered_map<Bytes, Column*>& wanted) {
  for (Bytes features, entry, key, feature; !record.empty();) {
    bool has_lists = record[0] == (2 << 3 | 2);  // As a SequenceExample does.
    if (!take_field(record, has_lists ? 2 : 1, features)) return false;
    if (has_lists) continue;
    while (!features.empty()) {
      if (!take_field(features, 1, entry) || !take_field(entry, 1, key)) return false;
      if (!take_field(entry, 2, feature) || !entry.empty()) return false;
      if (auto found = wanted.find(key); found != wanted.end()) found->second->feature = feature;
    }
  }
  return true;
}

PyObject* integer_array(const std::vector<int64_t>& values) {
  npy_intp size = values.size();
  PyObject* array = PyArray_SimpleNew(1, &size, NPY_INT64);
  if (array && size) std::memcpy(PyArray_DATA(as_array(array)), values.data(), size * 8);
  return array;
}

PyObject* values_array(const Column& column) {
  if (column.kind == kIntegers) return integer_array(column.integers);
  npy_intp size = column.total;
  Ref array(PyArray_SimpleNew(1, &size, column.kind == kBytes ? NPY_OBJECT : NPY_FLOAT32));
  if (!array) return nullptr;
  char* next = PyArray_BYTES(as_array(array.get()));
  for (Bytes piece : column.pieces) {
    if (column.kind == kBytes) {
      PyObject* item = PyBytes_FromStringAndSize(piece.data(), piece.size());
      if (!item) return nullptr;
      std::memcpy(next, &item, sizeof item);
      next += sizeof item;
    } else {
      std::memcpy(next, piece.data(), piece.size());
      next += piece.size();
    }
  }
  return array.release();
}

bool view_item(PyObject* list, Py_ssize_t index, Bytes& bytes) {
  PyObject* item = PyList_GET_ITEM(list, index);
  if (!PyBytes_Check(item)) return false;
  bytes = Bytes(PyBytes_AS_STRING(item), PyBytes_GET_SIZE(item));
  return true;
}

PyObject* read_columns(PyObject* records, PyObject* keys, const char* kinds) {
  std::vector<Column> columns(PyList_GET_SIZE(keys));
  std::unordered_map<Bytes, Column*> wanted;
  Bytes bytes;
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i].kind = kinds[i];
    if (kinds[i] < kBytes || kinds[i] > kIntegers) Py_RETURN_NONE;
    if (!view_item(keys, i, bytes) || !wanted.emplace(bytes, &columns[i]).second) Py_RETURN_NONE;
  }
  for (Py_ssize_t row = 0; row < PyList_GET_SIZE(records); ++row) {
    if (!view_item(records, row, bytes) || !find_features(bytes, wanted)) Py_RETURN_NONE;
    for (Column& column : columns) {
      if (!column.finish_record()) Py_RETURN_NONE;
    }
  }
  Ref result(PyList_New(0));
  for (size_t i = 0; result && i < columns.size(); ++i) {
    Ref values(values_array(columns[i]));
    Ref counts(values ? integer_array(columns[i].counts) : nullptr);
    Ref pair(counts ? PyTuple_Pack(2, values.get(), counts.get()) : nullptr);
    if (!pair || PyList_Append(result.get(), pair.get()) != 0) return nullptr;
  }
  return result.release();
}

}  // namespace

PyObject* read_features(PyObject*, PyObject* args) {
  PyObject *records, *keys;
  const char* kinds;
  Py_ssize_t count;
  if (!PyArg_ParseTuple(args, "O!O!y#", &PyList_Type, &records, &PyList_Type, &keys, &kinds,
                        &count)) {
    return nullptr;
  }
  if (count != PyList_GET_SIZE(keys)) Py_RETURN_NONE;
  try {
    return read_columns(records, keys, kinds);
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

}  // namespace headrace

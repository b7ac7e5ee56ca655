// Splits CSV records and reads their numbers.
#pragma once

#include "python_api.h"

namespace headrace {

// read_csv(records, delimiter, quoted, missing, width, columns, kinds): for each of the rising
// `columns`, an array of its values and a list of the rows where it is empty or `missing`. `kinds`
// has a byte for each: 'f' for float64, 'i' for int64, or 's'. A record has `width` fields, or for
// 0 at least those asked for. Returns None for anything unusual, which is left to Python.
PyObject* read_csv(PyObject*, PyObject* args);

}  // namespace headrace

// Reads features straight from the bytes of Example messages.
#pragma once

#include "python_api.h"

namespace headrace {

// read_features(records, keys, kinds): for each key, an array of all its values and one of the
// count in each record, which is -1 where it is missing. `kinds` has a byte for each key: the
// number of its list's field in a Feature. Returns None for anything damaged, mistyped or
// unusually encoded, which is left to protobuf.
PyObject* read_features(PyObject*, PyObject* args);

}  // namespace headrace

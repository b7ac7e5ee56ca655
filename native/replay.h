// Redoes the integer arithmetic that `backends/cpu/sizes.py` recorded.
#pragma once

#include "python_api.h"

namespace headrace {

// replay(steps, values, functions, inputs) gives the bytes of all values, or None if a comparison
// goes another way than recorded. `steps` and `values` are the bytes of int64 arrays.
PyObject* replay(PyObject* module, PyObject* args);

}  // namespace headrace

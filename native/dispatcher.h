// A callable from arrays to arrays that looks up a plan by their shapes.
#pragma once

#include "python_api.h"

namespace headrace {

extern PyTypeObject* dispatcher_type;

// What calling the dispatcher with a list of these arrays gives: a new list, or null if raised.
PyObject* dispatch(PyObject* dispatcher, PyObject* const* arguments, size_t count);

int add_dispatcher(PyObject* module);

}  // namespace headrace

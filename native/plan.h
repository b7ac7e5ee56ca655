// Runs a plan: a list of native instructions for inputs of fixed shapes.
#pragma once

#include "python_api.h"

namespace headrace {

enum class Outcome {
  kDone,
  // Nothing was changed and no exception is set, but the plan cannot serve this call: the inputs
  // do not fit it, or a one-op plan met bad data. The NumPy kernels should run instead.
  kDeclined,
  kRaised,
};

extern PyTypeObject* plan_type;

inline bool is_plan(PyObject* object) { return Py_IS_TYPE(object, plan_type); }

size_t result_count(PyObject* plan);

// `arguments` are borrowed arrays of any strides. On kDone, `results` holds `result_count(plan)`
// new references. Needs the GIL, and releases it meanwhile unless the plan is tiny.
Outcome run_plan(PyObject* plan, PyObject* const* arguments, size_t count, PyObject** results);

// The same, giving a new list, or None if declined, or null if raised.
PyObject* run_plan_to_list(PyObject* plan, PyObject* const* arguments, size_t count);

// While a hook is set, each run calls `hook(plan, start, nanoseconds, counts)`, with one time and
// one count per instruction. Null clears it.
void set_profile_hook(PyObject* hook);

int add_plan(PyObject* module);

}  // namespace headrace

// The headrace._native module.
#define HEADRACE_IMPORTS_NUMPY
#include <cstdlib>

#include "allocator.h"
#include "csv.h"
#include "dispatcher.h"
#include "examples.h"
#include "instruction_sets.h"
#include "kernel.h"
#include "plan.h"
#include "pool.h"
#include "replay.h"
#include "variable.h"

namespace headrace {

int add_eager(PyObject* module);

namespace {

PyObject* list_instruction_sets(PyObject*, PyObject*) {
  Ref names(PyList_New(0));
  for (int set = 0; names && set < supported_instruction_sets(); ++set) {
    Ref name(PyUnicode_FromString(kInstructionSets[set].name));
    if (!name || PyList_Append(names.get(), name.get()) != 0) return nullptr;
  }
  return names.release();
}

bool choose_instruction_set(const char* name) {
  if (use_instruction_set(name)) return true;
  if (Ref names(list_instruction_sets(nullptr, nullptr)); names) {
    PyErr_Format(PyExc_ValueError, "This processor has no instruction set '%s', only %R.", name,
                 names.get());
  }
  return false;
}

PyMethodDef functions[] = {
    {"instruction_sets", list_instruction_sets, METH_NOARGS,
     "The instruction sets that this processor can run, the best last."},
    {"instruction_set",
     [](PyObject*, PyObject*) { return PyUnicode_FromString(current_instruction_set().name); },
     METH_NOARGS, "The instruction set that new plans use."},
    {"vector_bytes",
     [](PyObject*, PyObject*) { return PyLong_FromLong(current_instruction_set().vector_bytes); },
     METH_NOARGS, "The width of that set's vectors."},
    {"use_instruction_set",
     [](PyObject*, PyObject* name) -> PyObject* {
       const char* text = PyUnicode_AsUTF8(name);
       return text && choose_instruction_set(text) ? Py_NewRef(Py_None) : nullptr;
     },
     METH_O, "Choose the instruction set of new plans."},
    {"has_kernel",
     [](PyObject*, PyObject* name) -> PyObject* {
       const char* text = PyUnicode_AsUTF8(name);
       return text ? PyBool_FromLong(find_kernel(text) != nullptr) : nullptr;
     },
     METH_O, "Whether there is a native kernel of this name."},
    {"replay", replay, METH_VARARGS, "Redo recorded integer arithmetic for other inputs."},
    {"read_csv", read_csv, METH_VARARGS, "Read columns from CSV records."},
    {"read_features", read_features, METH_VARARGS, "Read features from serialized Examples."},
    {"thread_count", [](PyObject*, PyObject*) { return PyLong_FromLong(thread_count()); },
     METH_NOARGS, "How many threads a kernel may use."},
    {"set_thread_count",
     [](PyObject*, PyObject* args) -> PyObject* {
       int count;
       if (!PyArg_ParseTuple(args, "i", &count)) return nullptr;
       if (count < 0) return PyErr_Format(PyExc_ValueError, "Cannot use %d threads.", count);
       set_thread_count(count);
       Py_RETURN_NONE;
     },
     METH_VARARGS, "Set how many threads a kernel may use. Zero restores the default."},
    {"set_profile_hook",
     [](PyObject*, PyObject* hook) -> PyObject* {
       set_profile_hook(hook == Py_None ? nullptr : hook);
       Py_RETURN_NONE;
     },
     METH_O, "Report the time of each instruction of each run to a function, or to none."},
    {"cached_bytes", [](PyObject*, PyObject*) { return PyLong_FromSize_t(cached_bytes()); },
     METH_NOARGS, "How much freed memory is being kept for reuse."},
    {"release_cached_memory",
     [](PyObject*, PyObject*) -> PyObject* {
       release_cached_blocks();
       Py_RETURN_NONE;
     },
     METH_NOARGS, "Give that memory back to the system."},
    {}};

PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                          "headrace._native",
                          "Native kernels and the executor that runs them.",
                          -1,
                          functions,
                          nullptr,
                          nullptr,
                          nullptr,
                          nullptr};

PyObject* create_module() {
  if (PyArray_ImportNumPyAPI() < 0) return nullptr;
  const char* chosen = std::getenv("HEADRACE_ISA");
  if (chosen && *chosen && !choose_instruction_set(chosen)) return nullptr;
  Ref module(PyModule_Create(&definition));
  if (!module) return nullptr;
  for (auto add : {add_variable_cell, add_plan, add_dispatcher}) {
    if (add(module.get()) < 0) return nullptr;
  }
#ifdef HEADRACE_EAGER
  if (add_eager(module.get()) < 0) return nullptr;
#endif
  return module.release();
}

}  // namespace
}  // namespace headrace

PyMODINIT_FUNC PyInit__native() { return headrace::create_module(); }

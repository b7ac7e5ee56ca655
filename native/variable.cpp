#include "variable.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

namespace headrace {

PyTypeObject* variable_cell_type = nullptr;

namespace {

uint64_t last_version = 0;
int this_process = 0;

VariableCell* as_cell(PyObject* object) { return reinterpret_cast<VariableCell*>(object); }

// A newcomer also gives way to those that wait, or a thread that trains would starve the others.
bool is_taken(VariableCell* cell, bool is_newcomer) {
  if (cell->process != this_process) {
    cell->process = this_process;
    cell->writer = cell->waiting = 0;
  }
  if (cell->writer) return cell->writer != PyThread_get_thread_ident();
  return is_newcomer && cell->waiting;
}

VariableCell* when_free(PyObject* self) {
  VariableCell* cell = as_cell(self);
  wait_for_cells(&cell, 1);
  return cell;
}

PyObject* cell_new(PyTypeObject* type, PyObject* args, PyObject* keywords) {
  static const char* names[] = {"name", nullptr};
  PyObject* name = nullptr;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "|U", const_cast<char**>(names), &name)) {
    return nullptr;
  }
  PyObject* self = type->tp_alloc(type, 0);
  if (self) as_cell(self)->name = name ? Py_NewRef(name) : PyUnicode_FromString("");
  return self;
}

void cell_dealloc(PyObject* self) {
  if (as_cell(self)->weak_references) PyObject_ClearWeakRefs(self);
  Py_XDECREF(as_cell(self)->name);
  Py_XDECREF(as_cell(self)->value);
  free_object(self);
}

// It counts as a write, so that the value cannot change while the GIL is released for the copy.
PyObject* fetch_from_device(VariableCell* cell) {
  Ref value = Ref::borrow(cell->value);
  unsigned long outer = std::exchange(cell->writer, PyThread_get_thread_ident());
  PyObject* array = may_wait_for_gil([&] { return PyArray_FROM_O(value.get()); });
  cell->writer = outer;
  return array;
}

PyObject* cell_read(PyObject* self, PyObject*) {
  VariableCell* cell = when_free(self);
  if (cell->value && PyArray_Check(cell->value)) return Py_NewRef(cell->value);
  if (cell->value) return fetch_from_device(cell);
  Ref resources(PyImport_ImportModule("headrace._engine.core.resources"));
  if (!resources) return nullptr;
  Ref error(PyObject_CallMethod(resources.get(), "uninitialized_error", "O", cell->name));
  if (error) PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
  return nullptr;
}

PyObject* cell_assign(PyObject* self, PyObject* value) {
  // Scalars become arrays. Other objects stay as they are: a device may hold the value.
  value = PyArray_IsScalar(value, Generic) ? PyArray_FROM_O(value) : Py_NewRef(value);
  if (!value) return nullptr;
  store_in_cell(when_free(self), value);
  Py_RETURN_NONE;
}

PyObject* cell_update(PyObject* self, PyObject* change) {
  Ref old(cell_read(self, nullptr));
  if (!old) return nullptr;
  VariableCell* cell = as_cell(self);
  unsigned long outer = std::exchange(cell->writer, PyThread_get_thread_ident());
  Ref changed(call_python(change, old.get()));
  PyObject* value = changed ? PyArray_FROM_OF(changed.get(), NPY_ARRAY_ENSUREARRAY) : nullptr;
  if (value) store_in_cell(cell, value);
  cell->writer = outer;
  return value ? Py_NewRef(Py_None) : nullptr;
}

// `change` gets an array to write to: the variable's own if no one else can see it, or a copy.
PyObject* cell_modify(PyObject* self, PyObject* change) {
  Ref value(cell_read(self, nullptr));
  if (!value) return nullptr;
  VariableCell* cell = as_cell(self);
  unsigned long outer = std::exchange(cell->writer, PyThread_get_thread_ident());
  const int flags = NPY_ARRAY_CARRAY | NPY_ARRAY_ENSUREARRAY | NPY_ARRAY_ENSURECOPY;
  if (!PyArray_CheckExact(value.get()) || Py_REFCNT(value.get()) > 2 ||
      !PyArray_CHKFLAGS(as_array(value.get()), NPY_ARRAY_CARRAY | NPY_ARRAY_OWNDATA)) {
    value = Ref(PyArray_FromAny(value.get(), nullptr, 0, 0, flags, nullptr));
  }
  Ref done(value ? call_python(change, value.get()) : nullptr);
  if (done || value.get() == cell->value) store_in_cell(cell, value.release());
  cell->writer = outer;
  return done ? Py_NewRef(Py_None) : nullptr;
}

// hold_cells(cells, call) keeps other threads off a list of cells while `call()` runs.
PyObject* hold_cells(PyObject*, PyObject* args) {
  PyObject *list, *call;
  if (!PyArg_ParseTuple(args, "O!O", &PyList_Type, &list, &call)) return nullptr;
  Ref held(PyList_AsTuple(list));
  if (!held) return nullptr;
  std::vector<VariableCell*> cells;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(held.get()); ++i) {
    PyObject* item = PyTuple_GET_ITEM(held.get(), i);
    if (!Py_IS_TYPE(item, variable_cell_type)) {
      return PyErr_Format(PyExc_TypeError, "expected a VariableCell, got %R.", item);
    }
    cells.push_back(as_cell(item));
  }
  wait_for_cells(cells.data(), cells.size());
  // Those that this thread holds already stay held.
  auto is_held = [](VariableCell* cell) { return cell->writer != 0; };
  cells.erase(std::remove_if(cells.begin(), cells.end(), is_held), cells.end());
  for (VariableCell* cell : cells) cell->writer = PyThread_get_thread_ident();
  PyObject* result = may_wait_for_gil([&] { return PyObject_CallNoArgs(call); });
  for (VariableCell* cell : cells) cell->writer = 0;
  return result;
}

PyObject* get_value(PyObject* self, void*) {
  PyObject* value = when_free(self)->value;
  return Py_NewRef(value ? value : Py_None);
}

int set_value(PyObject* self, PyObject* value, void*) {
  store_in_cell(when_free(self), value == Py_None ? nullptr : Py_XNewRef(value));
  return 0;
}

PyObject* cell_reduce(PyObject* self, PyObject*) {
  return Py_BuildValue("O(O)(O{sN})", Py_TYPE(self), as_cell(self)->name, Py_None, "value",
                       get_value(self, nullptr));
}

}  // namespace

void wait_for_cells(VariableCell* const* cells, size_t count) {
  bool is_newcomer = true;
  auto taken = [&](VariableCell* cell) { return is_taken(cell, is_newcomer); };
  for (unsigned pause = 20; std::any_of(cells, cells + count, taken);) {
    for (size_t i = 0; i < count; ++i) {
      is_taken(cells[i], false);  // Clears what a fork left.
      ++cells[i]->waiting;
    }
    PyThreadState* thread = PyEval_SaveThread();
    usleep(is_newcomer ? 100 : pause);
    retake_gil(thread);
    for (size_t i = 0; i < count; ++i) --cells[i]->waiting;
    pause = std::min(pause + 1, 1000u);
    is_newcomer = false;
  }
}

void store_in_cell(VariableCell* cell, PyObject* value) {
  cell->version = ++last_version;
  Py_XSETREF(cell->value, value);
}

int add_variable_cell(PyObject* module) {
  static PyMethodDef methods[] = {
      {"read", cell_read, METH_NOARGS, "The value on the host, which nobody may write to."},
      {"assign", cell_assign, METH_O, "Replace the value."},
      {"update", cell_update, METH_O, "Replace the value by `change(value)`, atomically."},
      {"modify", cell_modify, METH_O, "Let `change(value)` write to the value, atomically."},
      {"__reduce__", cell_reduce, METH_NOARGS, nullptr},
      {}};
  static PyMemberDef members[] = {
      {"name", T_OBJECT, offsetof(VariableCell, name), 0, nullptr},
      {"version", T_ULONGLONG, offsetof(VariableCell, version), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(VariableCell, weak_references), READONLY,
       nullptr},
      {}};
  static PyGetSetDef properties[] = {{"value", get_value, set_value, nullptr, nullptr}, {}};
  PyType_Slot slots[] = {
      type_slot(Py_tp_new, cell_new),      type_slot(Py_tp_dealloc, cell_dealloc),
      type_slot(Py_tp_methods, methods),   type_slot(Py_tp_members, members),
      type_slot(Py_tp_getset, properties), {}};
  pthread_atfork(nullptr, nullptr, [] { ++this_process; });
  variable_cell_type =
      add_type(module, "headrace._native.VariableCell", sizeof(VariableCell), 0, slots);
  static PyMethodDef functions[] = {
      {"hold_cells", hold_cells, METH_VARARGS, "Make a call that is atomic for some variables."},
      {}};
  return variable_cell_type ? PyModule_AddFunctions(module, functions) : -1;
}

}  // namespace headrace

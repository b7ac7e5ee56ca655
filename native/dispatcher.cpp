// Dispatcher(plans, fallback, by_value): `plans` maps a key, made of the arguments' shapes and the
// contents of those listed in `by_value`, to a Plan or to any callable of the arguments. Without an
// entry the call goes to `fallback(key, arguments)`, and to `fallback(None, arguments)` if the plan
// declined. Python fills and trims `plans`.
#include "dispatcher.h"

#include <cstring>

#include "plan.h"
#include "variable.h"

namespace headrace {

PyTypeObject* dispatcher_type = nullptr;

namespace {

constexpr npy_intp kMaxValueBytes = 1024;

struct Dispatcher {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject* plans;
  PyObject* fallback;
  PyObject* by_value;  // A tuple of positions.
};

Dispatcher* as_dispatcher(PyObject* object) { return reinterpret_cast<Dispatcher*>(object); }

// The array whose shape matters: for a variable's handle, its value. Null if there is none.
PyArrayObject* shaped(PyObject* argument) {
  if (VariableCell* cell = cell_of(argument)) argument = cell->value;
  return argument && PyArray_Check(argument) ? as_array(argument) : nullptr;
}

// Passes each piece of the key to `add`. False if the arguments can have no key.
template <class Add>
bool visit_key(Dispatcher* self, PyObject* const* arguments, size_t count, Add add) {
  for (size_t i = 0; i < count; ++i) {
    PyArrayObject* array = shaped(arguments[i]);
    char rank = static_cast<char>(array ? PyArray_NDIM(array) + 1 : 0);
    add(&rank, 1);
    for (int axis = 0; axis < rank - 1; ++axis) add(PyArray_DIMS(array) + axis, sizeof(npy_intp));
  }
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self->by_value); ++i) {
    size_t position = PyLong_AsSize_t(PyTuple_GET_ITEM(self->by_value, i));
    if (position >= count || !PyArray_Check(arguments[position])) return false;
    PyArrayObject* array = as_array(arguments[position]);
    npy_intp size = PyArray_SIZE(array), item = PyArray_ITEMSIZE(array);
    bool is_dense = PyArray_IS_C_CONTIGUOUS(array);
    if (size * item > kMaxValueBytes || (!is_dense && PyArray_NDIM(array) > 1)) return false;
    npy_intp stride = is_dense ? item : PyArray_STRIDE(array, 0);
    for (npy_intp j = 0; j < size; ++j) add(PyArray_BYTES(array) + j * stride, item);
  }
  return true;
}

PyObject* key_of(Dispatcher* self, PyObject* const* arguments, size_t count) {
  size_t length = 0;
  if (!visit_key(self, arguments, count, [&](const void*, size_t bytes) { length += bytes; })) {
    return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
  }
  PyObject* key = PyBytes_FromStringAndSize(nullptr, length);
  if (!key) return nullptr;
  char* end = PyBytes_AS_STRING(key);
  visit_key(self, arguments, count, [&](const void* piece, size_t bytes) {
    std::memcpy(end, piece, bytes);
    end += bytes;
  });
  return key;
}

PyObject* dispatcher_call(PyObject* self, PyObject* const* args, size_t flags, PyObject* names) {
  if (PyVectorcall_NARGS(flags) != 1 || names) {
    return PyErr_Format(PyExc_TypeError, "a compiled function takes one sequence of arrays.");
  }
  Ref items(PySequence_Fast(args[0], "a compiled function takes one sequence of arrays."));
  if (!items) return nullptr;
  return dispatch(self, PySequence_Fast_ITEMS(items.get()), PySequence_Fast_GET_SIZE(items.get()));
}

PyObject* dispatcher_new(PyTypeObject* type, PyObject* args, PyObject*) {
  PyObject *plans, *fallback, *by_value;
  if (!PyArg_ParseTuple(args, "O!OO!", &PyDict_Type, &plans, &fallback, &PyTuple_Type, &by_value)) {
    return nullptr;
  }
  PyObject* object = type->tp_alloc(type, 0);
  if (Dispatcher* self = as_dispatcher(object)) {
    self->vectorcall = dispatcher_call;
    self->plans = Py_NewRef(plans);
    self->fallback = Py_NewRef(fallback);
    self->by_value = Py_NewRef(by_value);
  }
  return object;
}

int dispatcher_traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_dispatcher(self)->plans);
  Py_VISIT(as_dispatcher(self)->fallback);
  return 0;
}

void dispatcher_dealloc(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Py_XDECREF(as_dispatcher(self)->plans);
  Py_XDECREF(as_dispatcher(self)->fallback);
  Py_XDECREF(as_dispatcher(self)->by_value);
  free_object(self);
}

}  // namespace

PyObject* dispatch(PyObject* dispatcher, PyObject* const* arguments, size_t count) {
  Dispatcher* self = as_dispatcher(dispatcher);
  Ref key(key_of(self, arguments, count));
  if (!key) return nullptr;
  Ref entry = Ref::borrow(PyDict_GetItem(self->plans, key.get()));
  if (entry && is_plan(entry.get())) {
    Ref results(run_plan_to_list(entry.get(), arguments, count));
    if (results.get() != Py_None) return results.release();
    entry = Ref();
    key = Ref::borrow(Py_None);
  }
  Ref list(PyList_New(count));
  if (!list) return nullptr;
  for (size_t i = 0; i < count; ++i) PyList_SET_ITEM(list.get(), i, Py_NewRef(arguments[i]));
  if (entry) return call_python(entry.get(), list.get());
  return call_python(self->fallback, key.get(), list.get());
}

int add_dispatcher(PyObject* module) {
  static PyMemberDef members[] = {
      {"plans", T_OBJECT, offsetof(Dispatcher, plans), READONLY, nullptr},
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Dispatcher, vectorcall), READONLY, nullptr},
      {}};
  PyType_Slot slots[] = {type_slot(Py_tp_new, dispatcher_new),
                         type_slot(Py_tp_dealloc, dispatcher_dealloc),
                         type_slot(Py_tp_traverse, dispatcher_traverse),
                         type_slot(Py_tp_call, PyVectorcall_Call),
                         type_slot(Py_tp_members, members),
                         {}};
  dispatcher_type = add_type(module, "headrace._native.Dispatcher", sizeof(Dispatcher),
                             Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL, slots);
  return dispatcher_type ? 0 : -1;
}

}  // namespace headrace

// The base class of op definitions. Calling one eagerly looks the call up by its summary, and
// repeats what Python worked out for the first such call (see backends/cpu/eager.py).
#include "../plan.h"
#include "../variable.h"
#include "call_key.h"

namespace headrace {
namespace {

constexpr Py_ssize_t kMaxInputs = 32;
constexpr Py_ssize_t kMaxRecipes = 512;  // For each op.
constexpr npy_intp kMaxValueBytes = 1024;

// The fields of a recipe, in the order of eager.Recipe.
enum Field { kAttrs, kConstants, kInputTypes, kOutputTypes, kAction, kPlan, kKernel };
enum Action { kCompute, kReadVariable, kAssignVariable };

struct OpCaller {
  PyObject ob_base;
  PyObject* recipes;  // By summary. Null until the first eager call.
  PyObject* last_key;
  PyObject* last_recipe;
  unsigned long list_inputs;  // A bit for each input that is a list of tensors.
  unsigned long value_inputs;  // A bit for each input whose value a plan depends on.
  int shapes_matter;
  int result_form;  // 0 for none, 1 for one tensor, 2 for anything else.
};

struct Names {
  PyObject *graph, *recorders, *handle, *dtype, *value, *record, *name, *call, *group_outputs,
      *device;
} names;

PyObject* thread_state = nullptr;
PyObject* hooks = nullptr;
bool watching_devices = false;  // Set once an accelerator is in use.

template <class F, class... Arguments>
PyObject* guarded(F call, Arguments... arguments) {
  return may_wait_for_gil([&] { return call(arguments...); });
}

// The flat inputs of one call.
struct Inputs {
  Ref tensors[kMaxInputs];  // Set for those that are tensors already.
  Ref arrays[kMaxInputs];   // Set for those, and for variables.
  PyObject* given[kMaxInputs];
  Py_ssize_t count = 0;
};

// Each step below gives kDeclined to send the call down the general path.
Outcome add_input(OpCaller* op, PyObject* item, bool by_value, bool recording, CallKey& key,
                  Inputs& inputs) {
  if (inputs.count == kMaxInputs) return Outcome::kDeclined;
  Py_ssize_t index = inputs.count++;
  inputs.given[index] = item;
  Ref dtype;
  if (Py_IS_TYPE(item, core_types.variable) && !recording) {
    Ref handle(PyObject_GetAttr(item, names.handle));
    dtype = Ref(handle ? PyObject_GetAttr(item, names.dtype) : nullptr);
    if (!dtype) return Outcome::kRaised;
    VariableCell* cell = is_host_tensor(handle.get()) ? cell_of(value_of(handle.get())) : nullptr;
    if (cell) wait_for_cells(&cell, 1);
    if (!cell || !cell->value || !PyArray_Check(cell->value)) return Outcome::kDeclined;
    inputs.arrays[index] = Ref::borrow(cell->value);
  } else if (Py_IS_TYPE(item, core_types.variable) || Py_IS_TYPE(item, core_types.tensor)) {
    // A tape must see the read of a variable.
    bool is_read = Py_IS_TYPE(item, core_types.variable);
    Ref tensor(is_read ? guarded(PyObject_CallMethodNoArgs, item, names.value) : Py_NewRef(item));
    if (!tensor) return Outcome::kRaised;
    if (!is_host_tensor(tensor.get())) return Outcome::kDeclined;
    dtype = Ref::borrow(dtype_of(tensor.get()));
    inputs.arrays[index] = Ref::borrow(value_of(tensor.get()));
    inputs.tensors[index] = std::move(tensor);
  } else {
    // Floats, such as a learning rate, change too often to be part of the summary.
    bool fits = PyFloat_CheckExact(item) && !by_value ? key.add_tag('F') : key.add_value(item);
    return fits ? Outcome::kDone : Outcome::kDeclined;
  }
  PyObject* array = inputs.arrays[index].get();
  bool fits = key.add_tag('T') && key.add_identity(dtype.get());
  if (op->shapes_matter) fits = fits && key.add_shape(array);
  if (by_value && PyArray_NBYTES(as_array(array)) <= kMaxValueBytes) {
    fits = fits && key.add_elements(array);
  }
  return fits ? Outcome::kDone : Outcome::kDeclined;
}

Outcome summarize(OpCaller* op, PyObject* args, PyObject* keywords, bool recording, CallKey& key,
                  Inputs& inputs) {
  PyObject *name, *value;
  for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &name, &value);) {
    if (name == names.name) continue;
    if (!key.add_value(name) || !key.add_value(value)) return Outcome::kDeclined;
  }
  if (PyTuple_GET_SIZE(args) > kMaxInputs || !key.add_tag('|')) return Outcome::kDeclined;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args); ++i) {
    PyObject* arg = PyTuple_GET_ITEM(args, i);
    PyObject** items = &arg;
    Py_ssize_t count = 1;
    if (op->list_inputs >> i & 1) {
      if (!PyList_CheckExact(arg) && !PyTuple_CheckExact(arg)) return Outcome::kDeclined;
      items = PySequence_Fast_ITEMS(arg);
      count = PySequence_Fast_GET_SIZE(arg);
      if (!key.add_word(count)) return Outcome::kDeclined;
    }
    for (Py_ssize_t j = 0; j < count; ++j) {
      Outcome outcome = add_input(op, items[j], op->value_inputs >> i & 1, recording, key, inputs);
      if (outcome != Outcome::kDone) return outcome;
    }
  }
  return Outcome::kDone;
}

bool describe(OpCaller* op) {
  Ref traits(guarded(PyObject_CallMethod, hooks, "eager_traits", "O", op));
  if (!traits || !PyArg_ParseTuple(traits.get(), "kkpi", &op->list_inputs, &op->value_inputs,
                                   &op->shapes_matter, &op->result_form)) {
    return false;
  }
  if (!op->recipes) op->recipes = PyDict_New();
  return op->recipes != nullptr;
}

// The recipe for a call: a tuple, None if there is none, or null if raised.
Ref find_recipe(OpCaller* op, const CallKey& key, PyObject* args, PyObject* keywords) {
  if (op->last_key && key.equals(op->last_key)) return Ref::borrow(op->last_recipe);
  Ref bytes(key.to_bytes());
  Ref recipe = Ref::borrow(bytes ? PyDict_GetItemWithError(op->recipes, bytes.get()) : nullptr);
  if (!recipe) {
    if (PyErr_Occurred()) return Ref();
    PyObject* given = keywords ? keywords : Py_None;
    recipe = Ref(guarded(PyObject_CallMethod, hooks, "eager_recipe", "OOO", op, args, given));
    if (PyDict_GET_SIZE(op->recipes) >= kMaxRecipes) PyDict_Clear(op->recipes);
    if (!recipe || PyDict_SetItem(op->recipes, bytes.get(), recipe.get()) < 0) return Ref();
  }
  Ref old_key(std::exchange(op->last_key, bytes.release()));
  Ref old_recipe(std::exchange(op->last_recipe, Py_NewRef(recipe.get())));
  return recipe;
}

PyObject* scalar_array(PyObject* number, int type) {
  PyObject* array = PyArray_SimpleNew(0, nullptr, type);
  if (!array) return nullptr;
  void* data = PyArray_DATA(as_array(array));
  if (type == NPY_FLOAT) {
    *static_cast<float*>(data) = static_cast<float>(PyFloat_AS_DOUBLE(number));
  } else {
    *static_cast<double*>(data) = PyFloat_AS_DOUBLE(number);
  }
  return array;
}

// A recipe has a tensor for each plain value, and a NumPy type number for each float.
bool convert_plain_inputs(PyObject* recipe, Inputs& inputs) {
  for (Py_ssize_t i = 0; i < inputs.count; ++i) {
    if (inputs.arrays[i]) continue;
    PyObject* constant = PyTuple_GET_ITEM(PyTuple_GET_ITEM(recipe, kConstants), i);
    inputs.arrays[i] = PyLong_CheckExact(constant)
                           ? Ref(scalar_array(inputs.given[i], PyLong_AsLong(constant)))
                           : Ref::borrow(value_of(constant));
    if (!inputs.arrays[i]) return false;
  }
  return true;
}

// A new list of the output arrays.
PyObject* run(PyObject* recipe, Inputs& inputs) {
  PyObject* arrays[kMaxInputs];
  for (Py_ssize_t i = 0; i < inputs.count; ++i) arrays[i] = inputs.arrays[i].get();
  PyObject* plan = PyTuple_GET_ITEM(recipe, kPlan);
  long action = PyLong_AsLong(PyTuple_GET_ITEM(recipe, kAction));
  if (VariableCell* cell = action == kCompute ? nullptr : cell_of(arrays[0])) {
    wait_for_cells(&cell, 1);
    if (action == kAssignVariable) {
      store_in_cell(cell, Py_NewRef(arrays[1]));
      return PyList_New(0);
    }
    // For a read, the recipe has the expected NumPy dtype in place of a plan.
    if (cell->value && PyArray_Check(cell->value) &&
        reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(cell->value))) == plan) {
      return Py_BuildValue("[O]", cell->value);
    }
  } else if (is_plan(plan)) {
    Ref results(run_plan_to_list(plan, arrays, inputs.count));
    if (results.get() != Py_None) return results.release();
  }
  return guarded(PyObject_Vectorcall, PyTuple_GET_ITEM(recipe, kKernel), arrays, inputs.count, nullptr);
}

bool record(PyObject* op, PyObject* recipe, PyObject* recorders, Inputs& inputs,
            PyObject* outputs) {
  Ref tensors(PyTuple_New(inputs.count));
  for (Py_ssize_t i = 0; tensors && i < inputs.count; ++i) {
    PyObject* dtype = PyTuple_GET_ITEM(PyTuple_GET_ITEM(recipe, kInputTypes), i);
    PyObject* tensor = inputs.tensors[i] ? inputs.tensors[i].release()
                                         : new_tensor(inputs.arrays[i].get(), dtype);
    if (!tensor) return false;
    PyTuple_SET_ITEM(tensors.get(), i, tensor);
  }
  Ref results(tensors ? PyList_AsTuple(outputs) : nullptr);
  for (Py_ssize_t i = 0; results && i < PyTuple_GET_SIZE(recorders); ++i) {
    PyObject* call[] = {PyTuple_GET_ITEM(recorders, i), op, tensors.get(), results.get(),
                        PyTuple_GET_ITEM(recipe, kAttrs)};
    if (!Ref(guarded(PyObject_VectorcallMethod, names.record, call, 5, nullptr))) return false;
  }
  return static_cast<bool>(results);
}

PyObject* follow(OpCaller* op, PyObject* recipe, PyObject* recorders, Inputs& inputs) {
  auto* self = reinterpret_cast<PyObject*>(op);
  Ref outputs(convert_plain_inputs(recipe, inputs) ? run(recipe, inputs) : nullptr);
  if (!outputs) return nullptr;
  PyObject* types = PyTuple_GET_ITEM(recipe, kOutputTypes);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(types); ++i) {
    PyObject* array = PyList_GetItem(outputs.get(), i);
    PyObject* tensor = array ? new_tensor(array, PyTuple_GET_ITEM(types, i)) : nullptr;
    if (!tensor || PyList_SetItem(outputs.get(), i, tensor) < 0) return nullptr;
  }
  if (PyTuple_GET_SIZE(recorders) && !record(self, recipe, recorders, inputs, outputs.get())) {
    return nullptr;
  }
  if (op->result_form == 0) Py_RETURN_NONE;
  if (op->result_form == 1) return Py_NewRef(PyList_GET_ITEM(outputs.get(), 0));
  PyObject* call[] = {self, outputs.get(), PyTuple_GET_ITEM(recipe, kAttrs)};
  return guarded(PyObject_VectorcallMethod, names.group_outputs, call, 3, nullptr);
}

// Python places a call that is in a device scope, or that has the handle of a variable on a device.
Outcome check_on_host(const Inputs& inputs) {
  Ref scope(PyObject_GetAttr(thread_state, names.device));
  if (!scope) return Outcome::kRaised;
  for (Py_ssize_t i = 0; i < inputs.count; ++i) {
    VariableCell* cell = inputs.arrays[i] ? cell_of(inputs.arrays[i].get()) : nullptr;
    if (cell && cell->value && !PyArray_Check(cell->value)) return Outcome::kDeclined;
  }
  return scope.get() == Py_None ? Outcome::kDone : Outcome::kDeclined;
}

PyObject* watch_devices(PyObject*, PyObject*) {
  watching_devices = true;
  Py_RETURN_NONE;
}

PyObject* op_call(PyObject* self, PyObject* args, PyObject* keywords) {
  auto* op = reinterpret_cast<OpCaller*>(self);
  Ref graph(thread_state ? PyObject_GetAttr(thread_state, names.graph) : Py_NewRef(Py_True));
  if (!graph) return nullptr;
  if (graph.get() == Py_None) {
    Ref recorders(PyObject_GetAttr(thread_state, names.recorders));
    if (!recorders || (!op->recipes && !describe(op))) return nullptr;
    CallKey key;
    Inputs inputs;
    Outcome outcome = !PyTuple_Check(recorders.get())
                          ? Outcome::kDeclined
                          : summarize(op, args, keywords, PyTuple_GET_SIZE(recorders.get()), key, inputs);
    if (watching_devices && outcome == Outcome::kDone) outcome = check_on_host(inputs);
    if (outcome == Outcome::kRaised) return nullptr;
    if (outcome == Outcome::kDone) {
      Ref recipe = find_recipe(op, key, args, keywords);
      if (!recipe) return nullptr;
      if (recipe.get() != Py_None) return follow(op, recipe.get(), recorders.get(), inputs);
    }
  }
  Ref method(PyObject_GetAttr(self, names.call));
  return method ? guarded(PyObject_Call, method.get(), args, keywords) : nullptr;
}

void op_dealloc(PyObject* self) {
  auto* op = reinterpret_cast<OpCaller*>(self);
  Py_XDECREF(op->recipes);
  Py_XDECREF(op->last_key);
  Py_XDECREF(op->last_recipe);
  free_object(self);
}

Py_ssize_t slot_offset(PyTypeObject* type, const char* name) {
  Ref member(PyObject_GetAttrString(reinterpret_cast<PyObject*>(type), name));
  if (member && Py_IS_TYPE(member.get(), &PyMemberDescr_Type)) {
    return reinterpret_cast<PyMemberDescrObject*>(member.get())->d_member->offset;
  }
  if (member) PyErr_Format(PyExc_TypeError, "%s must be a slot.", name);
  return 0;
}

PyObject* connect_eager(PyObject*, PyObject* args) {
  PyObject* state;
  if (!PyArg_ParseTuple(args, "OOO!O!O!", &state, &hooks, &PyType_Type, &core_types.tensor,
                        &PyType_Type, &core_types.variable, &PyType_Type, &core_types.dtype) ||
      !(core_types.value_offset = slot_offset(core_types.tensor, "_value")) ||
      !(core_types.dtype_offset = slot_offset(core_types.tensor, "dtype"))) {
    return nullptr;
  }
  Py_INCREF(args);  // They are needed for as long as the process lives.
  thread_state = state;
  Py_RETURN_NONE;
}

}  // namespace

int add_eager(PyObject* module) {
  auto intern = PyUnicode_InternFromString;
  names = {intern("graph"), intern("recorders"), intern("handle"),
           intern("dtype"), intern("value"),     intern("record"),
           intern("name"),  intern("_call"),     intern("group_outputs"),
           intern("device")};
  static PyMethodDef functions[] = {
      {"connect_eager", connect_eager, METH_VARARGS, "Hand over the core's state and classes."},
      {"watch_devices", watch_devices, METH_NOARGS, "Leave calls on devices to Python."},
      {}};
  PyType_Slot slots[] = {type_slot(Py_tp_new, PyType_GenericNew), type_slot(Py_tp_call, op_call),
                         type_slot(Py_tp_dealloc, op_dealloc), {}};
  bool added = !PyErr_Occurred() && PyModule_AddFunctions(module, functions) == 0 &&
               add_type(module, "headrace._native.OpCaller", sizeof(OpCaller), Py_TPFLAGS_BASETYPE,
                        slots);
  return added ? 0 : -1;
}

}  // namespace headrace

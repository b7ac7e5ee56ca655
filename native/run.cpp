// One run of a plan: binds arguments and variables to slots, executes, and hands out the results.
#include <algorithm>
#include <new>

#include "allocator.h"
#include "lists.h"
#include "plan.h"
#include "program.h"
#include "variable.h"

namespace headrace {
namespace {

PyObject* profile_hook = nullptr;

bool fits(PyObject* object, const Layout& layout) {
  if (!object || !PyArray_Check(object)) return false;
  PyArrayObject* array = as_array(object);
  if (PyArray_NDIM(array) != layout.rank()) return false;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (PyArray_DIM(array, axis) != layout.shape[axis]) return false;
  }
  return PyArray_DESCR(array) == layout.descr() ||
         PyArray_EquivTypes(PyArray_DESCR(array), layout.descr());
}

PyObject* new_array(const Layout& layout) {
  return headrace::new_array(layout.descr(), layout.rank(), layout.shape.data(), layout.bytes);
}

PyObject* integer_list(const std::vector<int64_t>& values) {
  PyObject* list = PyList_New(values.size());
  for (size_t i = 0; list && i < values.size(); ++i) {
    PyList_SET_ITEM(list, i, PyLong_FromLongLong(values[i]));
  }
  return list;
}

// Replaces a MemoryError by the error that TensorFlow raises.
void raise_resource_exhausted() {
  PyObject *type, *cause, *traceback;
  PyErr_Fetch(&type, &cause, &traceback);
  PyErr_NormalizeException(&type, &cause, &traceback);
  Ref owners[] = {Ref(type), Ref(cause), Ref(traceback)};
  Ref origin(PyImport_ImportModule("headrace._engine.core.origin"));
  Ref error(origin ? PyObject_CallMethod(origin.get(), "as_op_error", "O", cause) : nullptr);
  if (error) PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
}

class Run {
 public:
  Run(PyObject* plan, PyObject* const* arguments)
      : plan_(plan),
        program_(*as_plan(plan)->program),
        arguments_(arguments),
        addresses_(program_.slot_count),
        arrays_(program_.slot_count),
        cells_(program_.variables.size()),
        outer_writers_(program_.variables.size()) {
    std::fill_n(arrays_.data(), program_.slot_count, nullptr);
  }

  ~Run() {
    release_variables();
    for (size_t slot = 1; slot < program_.slot_count; ++slot) Py_XDECREF(arrays_[slot]);
    free_block(arena_);
  }

  Outcome operator()(PyObject** results) {
    Outcome outcome = bind_inputs();
    if (outcome == Outcome::kDone && !program_.hoisted.empty()) outcome = bind_hoisted();
    if (outcome == Outcome::kDone && !program_.variables.empty()) outcome = bind_variables();
    if (outcome != Outcome::kDone) return outcome;
    if (!allocate()) return Outcome::kRaised;
    Frame frame{addresses_.data(), arrays_.data()};
    size_t stop = profile_hook ? execute_timed(frame) : execute(program_, frame);
    if (stop < program_.instructions.size()) return fail(stop);
    if (!assign_variables(stop)) return Outcome::kRaised;
    for (GrowingList& list : program_.lists) {
      // Shrinking a little each time forgets one unusually long list.
      size_t bytes = reinterpret_cast<ListHeader*>(addresses_[list.slot])->capacity;
      list.expected_bytes = bytes > list.expected_bytes ? bytes : bytes - bytes / 1024;
    }
    for (size_t i = 0; i < program_.results.size(); ++i) {
      if ((results[i] = array_of(program_.results[i]))) continue;
      while (i) Py_DECREF(results[--i]);
      return Outcome::kRaised;
    }
    return Outcome::kDone;
  }

 private:
  // Takes over the reference. False if there is none.
  bool bind(size_t slot, PyObject* array) {
    if (!array) return false;
    Py_XSETREF(arrays_[slot], array);
    addresses_[slot] = PyArray_BYTES(as_array(array));
    return true;
  }

  bool make_dense(const Layout& layout) {
    PyArrayObject* array = as_array(arrays_[layout.slot]);
    if (PyArray_ISCARRAY_RO(array)) return true;
    Ref dense(new_array(layout));
    auto copy = [&] { return PyArray_CopyInto(as_array(dense.get()), array); };
    if (!dense || may_wait_for_gil(copy) != 0) return false;
    return bind(layout.slot, dense.release());
  }

  Outcome bind_inputs() {
    for (const Input& input : program_.inputs) {
      if (!fits(arguments_[input.argument], input)) return Outcome::kDeclined;
      bind(input.slot, Py_NewRef(arguments_[input.argument]));
      if (!make_dense(input)) return Outcome::kRaised;
    }
    for (const auto& [slot, array] : program_.constants) bind(slot, Py_NewRef(array.get()));
    return Outcome::kDone;
  }

  Outcome bind_hoisted() {
    for (const Hoisted& hoisted : program_.hoisted) {
      Program& inner = *as_plan(hoisted.plan.get())->program;
      const size_t count = hoisted.arguments.size();
      SmallArray<PyObject*> handles(count);
      SmallArray<uint64_t> versions(count);
      for (size_t i = 0; i < count; ++i) {
        VariableCell* cell = cell_of(handles[i] = arguments_[hoisted.arguments[i]]);
        if (!cell) return Outcome::kDeclined;
        versions[i] = cell->version;
      }
      if (inner.remembered.empty() ||
          !std::equal(versions.data(), versions.data() + count, inner.remembered_versions.data())) {
        inner.remembered.clear();  // First, so that the new results can use the same memory.
        SmallArray<PyObject*> fresh(inner.results.size());
        Outcome outcome = run_plan(hoisted.plan.get(), handles.data(), count, fresh.data());
        if (outcome != Outcome::kDone) return outcome;
        inner.remembered.clear();
        for (size_t i = 0; i < inner.results.size(); ++i) inner.remembered.emplace_back(fresh[i]);
        inner.remembered_versions.assign(versions.data(), versions.data() + count);
      }
      for (size_t i = 0; i < hoisted.slots.size(); ++i) {
        bind(hoisted.slots[i], Py_NewRef(inner.remembered[i].get()));
      }
    }
    return Outcome::kDone;
  }

  // Takes all values at one instant, and keeps other threads off the variables that it writes.
  Outcome bind_variables() {
    const auto& variables = program_.variables;
    for (size_t i = 0; i < variables.size(); ++i) {
      if (!(cells_[i] = cell_of(arguments_[variables[i].argument]))) return Outcome::kDeclined;
    }
    wait_for_cells(cells_.data(), variables.size());
    for (size_t i = 0; i < variables.size(); ++i) outer_writers_[i] = cells_[i]->writer;
    for (; claimed_ < variables.size(); ++claimed_) {
      if (!variables[claimed_].is_written) continue;
      if (is_aliased(claimed_)) return Outcome::kDeclined;
      cells_[claimed_]->writer = PyThread_get_thread_ident();
    }
    for (size_t i = 0; i < variables.size(); ++i) {
      if (!variables[i].is_written && is_aliased(i)) return Outcome::kDeclined;
      if (!fits(cells_[i]->value, variables[i])) return Outcome::kDeclined;
      bind(variables[i].slot, Py_NewRef(cells_[i]->value));
    }
    for (const Variable& variable : variables) {
      if (!make_dense(variable)) return Outcome::kRaised;
    }
    return Outcome::kDone;
  }

  // Whether a variable that has been claimed is also behind another handle. A writer alone does
  // not tell if this thread held the variable before the run.
  bool is_aliased(size_t index) {
    if (!outer_writers_[index]) return cells_[index]->writer != 0;
    for (size_t i = 0; i < claimed_; ++i) {
      if (cells_[i] == cells_[index] && program_.variables[i].is_written) return true;
    }
    return false;
  }

  void release_variables() {
    for (size_t i = 0; i < claimed_; ++i) {
      if (program_.variables[i].is_written) cells_[i]->writer = outer_writers_[i];
    }
    claimed_ = 0;
  }

  // Tensors, views, tapes and exports all hold references. Two are the cell's and this run's.
  bool can_overwrite(size_t slot) {
    PyObject* array = arrays_[slot];
    return Py_REFCNT(array) <= 2 && PyArray_CHKFLAGS(as_array(array), NPY_ARRAY_OWNDATA);
  }

  bool allocate() {
    for (const Allocation& each : program_.allocations) {
      bool reuse = each.donor && can_overwrite(each.donor);
      if (!bind(each.slot, reuse ? Py_NewRef(arrays_[each.donor]) : new_array(each))) return false;
    }
    for (const GrowingList& list : program_.lists) {
      bool is_new = list.argument < 0;
      PyObject* array =
          is_new ? new_list(list.expected_bytes) : Py_NewRef(arguments_[list.argument]);
      if (!bind(list.slot, array)) return false;
    }
    addresses_[0] = small_arena_;
    if (program_.arena_bytes <= sizeof small_arena_) return true;
    addresses_[0] = static_cast<char*>(arena_ = allocate_block(program_.arena_bytes));
    if (!arena_)
      PyErr_Format(PyExc_MemoryError, "cannot allocate %zu bytes.", program_.arena_bytes);
    return arena_ != nullptr;
  }

  size_t execute_timed(Frame& frame) {
    const size_t count = program_.instructions.size();
    std::vector<int64_t> nanoseconds(count), counts(count);
    frame.nanoseconds = nanoseconds.data();
    frame.counts = counts.data();
    long long start = nanoseconds_now();
    size_t stop = execute(program_, frame);
    if (Ref hook = Ref::borrow(profile_hook); hook && stop == count) {
      Ref done(PyObject_CallFunction(hook.get(), "OLNN", plan_, start, integer_list(nanoseconds),
                                     integer_list(counts)));
      if (!done) PyErr_WriteUnraisable(hook.get());
    }
    return stop;
  }

  PyObject* array_of(const Result& result) {
    PyObject* owner = arrays_[result.slot];
    if (result.offset < 0) return Py_NewRef(owner);
    Py_INCREF(result.descr());
    Ref view(PyArray_NewFromDescr(&PyArray_Type, result.descr(), result.rank(), result.shape.data(),
                                  nullptr, addresses_[result.slot] + result.offset,
                                  NPY_ARRAY_CARRAY, nullptr));
    if (!view || PyArray_SetBaseObject(as_array(view.get()), Py_NewRef(owner)) != 0) return nullptr;
    return view.release();
  }

  bool assign_variables(size_t stop) {
    for (const Assignment& assignment : program_.assignments) {
      VariableCell* cell = cells_[assignment.variable];
      // An array that was overwritten gets a new version, however far the run came.
      if (assignment.ready_at > stop && arrays_[assignment.value.slot] != cell->value) continue;
      PyObject* value = array_of(assignment.value);
      if (!value) return false;
      store_in_cell(cell, value);
    }
    release_variables();
    return true;
  }

  // The plan's source raises the error, given the memory of the run as it was left.
  Outcome fail(size_t stop) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    bool assigned = assign_variables(stop);
    if (type) PyErr_Restore(type, error, traceback);
    if (type || !assigned) return Outcome::kRaised;
    if (program_.assignments.empty()) return Outcome::kDeclined;
    Ref memory(PyList_New(program_.slot_count));
    if (!memory) return Outcome::kRaised;
    PyList_SET_ITEM(memory.get(), 0,
                    PyBytes_FromStringAndSize(addresses_[0], program_.arena_bytes));
    if (PyErr_Occurred()) return Outcome::kRaised;
    for (size_t slot = 1; slot < program_.slot_count; ++slot) {
      PyList_SET_ITEM(memory.get(), slot, Py_NewRef(arrays_[slot] ? arrays_[slot] : Py_None));
    }
    Ref returned(PyObject_CallMethod(as_plan(plan_)->source, "raise_failure", "nO",
                                     static_cast<Py_ssize_t>(stop), memory.get()));
    if (returned) PyErr_SetString(PyExc_RuntimeError, "a native kernel failed.");
    return Outcome::kRaised;
  }

  PyObject* plan_;
  Program& program_;
  PyObject* const* arguments_;
  SmallArray<char*> addresses_;
  SmallArray<PyObject*> arrays_;
  SmallArray<VariableCell*> cells_;
  SmallArray<unsigned long> outer_writers_;
  size_t claimed_ = 0;
  void* arena_ = nullptr;
  alignas(64) char small_arena_[4096];
};

}  // namespace

size_t result_count(PyObject* plan) { return as_plan(plan)->program->results.size(); }

Outcome run_plan(PyObject* plan, PyObject* const* arguments, size_t count, PyObject** results) {
  if (count < as_plan(plan)->program->argument_count) return Outcome::kDeclined;
  Ref keep = Ref::borrow(plan);  // Another thread may drop it from its cache meanwhile.
  Outcome outcome = Outcome::kRaised;
  try {
    outcome = Run(plan, arguments)(results);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  if (outcome == Outcome::kRaised && PyErr_ExceptionMatches(PyExc_MemoryError)) {
    raise_resource_exhausted();
  }
  return outcome;
}

PyObject* run_plan_to_list(PyObject* plan, PyObject* const* arguments, size_t count) try {
  const size_t size = result_count(plan);
  SmallArray<PyObject*> results(size);
  Outcome outcome = run_plan(plan, arguments, count, results.data());
  if (outcome != Outcome::kDone) return outcome == Outcome::kRaised ? nullptr : Py_NewRef(Py_None);
  PyObject* list = PyList_New(size);
  for (size_t i = 0; i < size; ++i) {
    if (list) {
      PyList_SET_ITEM(list, i, results[i]);
    } else {
      Py_DECREF(results[i]);
    }
  }
  return list;
} catch (const std::bad_alloc&) {
  PyErr_NoMemory();
  raise_resource_exhausted();
  return nullptr;
}

void set_profile_hook(PyObject* hook) { Py_XSETREF(profile_hook, Py_XNewRef(hook)); }

}  // namespace headrace

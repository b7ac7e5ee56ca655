// The Plan type: reads the assembler's description into a Program.
#include "plan.h"

#include <algorithm>
#include <memory>
#include <new>
#include <string_view>

#include "program.h"

namespace headrace {

PyTypeObject* plan_type = nullptr;

namespace {

struct Raised {};  // A Python exception is set.

void require(bool condition, const char* problem) {
  if (condition) return;
  if (!PyErr_Occurred()) PyErr_Format(PyExc_ValueError, "malformed plan: %s.", problem);
  throw Raised{};
}

// Reads the items of a list or tuple in turn. In place of an integer there may be a tuple of one
// index into `values`, the bytes that a replay gave.
class Reader {
 public:
  Reader(PyObject* sequence, PyObject* values)
      : items_(PySequence_Fast(sequence, "expected a sequence")), values_(values) {
    require(static_cast<bool>(items_), "");
  }

  bool more() const { return next_ < PySequence_Fast_GET_SIZE(items_.get()); }

  PyObject* object() {
    require(more(), "too few fields");
    return PySequence_Fast_GET_ITEM(items_.get(), next_++);
  }

  Reader group() { return Reader(object(), values_); }

  // Wraps around, since the bits of a float64 may come as an unsigned number.
  int64_t integer() {
    PyObject* item = object();
    if (values_ && PyTuple_Check(item)) {
      size_t at = Reader(item, nullptr).index(PyBytes_GET_SIZE(values_) / sizeof(int64_t));
      return reinterpret_cast<const int64_t*>(PyBytes_AS_STRING(values_))[at];
    }
    auto value = static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(item));
    require(value != -1 || !PyErr_Occurred(), "");
    return value;
  }

  size_t index(size_t limit) {
    auto value = static_cast<size_t>(integer());
    require(value < limit, "an index is out of range");
    return value;
  }

 private:
  Ref items_;
  PyObject* values_;
  Py_ssize_t next_ = 0;
};

constexpr size_t kAny = PY_SSIZE_T_MAX;

void read_layout(Reader& fields, const Program& program, Layout& layout) {
  layout.slot = fields.index(program.slot_count);
  layout.dtype = Ref::borrow(fields.object());
  require(PyArray_DescrCheck(layout.dtype.get()), "expected a dtype");
  require(!PyDataType_REFCHK(layout.descr()), "kernels cannot hold Python objects");
  layout.bytes = PyDataType_ELSIZE(layout.descr());
  for (Reader sizes = fields.group(); sizes.more();) {
    layout.shape.push_back(sizes.index(kAny));
    if (__builtin_mul_overflow(layout.bytes, layout.shape.back(), &layout.bytes)) {
      throw std::bad_alloc();
    }
  }
}

size_t read_argument(Reader& fields, Program& program) {
  size_t argument = fields.index(kAny);
  program.argument_count = std::max(program.argument_count, argument + 1);
  return argument;
}

Result read_result(Reader fields, const Program& program) {
  Result result;
  read_layout(fields, program, result);
  require(result.slot != 0, "a result lies in the arena");
  result.offset = fields.integer();
  return result;
}

// Each entry starts with a word that says where its slots get their addresses.
void read_binding(Reader fields, Program& program) {
  const char* text = PyUnicode_AsUTF8(fields.object());
  require(text != nullptr, "");
  const std::string_view kind = text;
  if (kind == "input") {
    Input& input = program.inputs.emplace_back();
    read_layout(fields, program, input);
    input.argument = read_argument(fields, program);
  } else if (kind == "variable") {
    Variable& variable = program.variables.emplace_back();
    read_layout(fields, program, variable);
    variable.argument = read_argument(fields, program);
    if ((variable.is_written = fields.more())) {
      Result value = read_result(fields.group(), program);
      program.assignments.push_back(
          {program.variables.size() - 1, std::move(value), fields.index(kAny)});
    }
  } else if (kind == "new") {
    Allocation& allocation = program.allocations.emplace_back();
    read_layout(fields, program, allocation);
    allocation.donor = fields.index(program.slot_count);
  } else if (kind == "constant") {
    size_t slot = fields.index(program.slot_count);
    PyObject* array = fields.object();
    require(PyArray_Check(array) && PyArray_ISCARRAY_RO(as_array(array)), "expected a dense array");
    program.constants.emplace_back(slot, Ref::borrow(array));
  } else if (kind == "list") {
    size_t slot = fields.index(program.slot_count);
    Py_ssize_t argument = fields.more() ? read_argument(fields, program) : -1;
    program.lists.push_back({slot, argument, 0});
  } else {
    require(kind == "hoisted", "unknown kind of binding");
    Hoisted& hoisted = program.hoisted.emplace_back();
    hoisted.plan = Ref::borrow(fields.object());
    for (Reader each = fields.group(); each.more();) {
      hoisted.arguments.push_back(read_argument(each, program));
    }
    for (Reader each = fields.group(); each.more();) {
      hoisted.slots.push_back(each.index(program.slot_count));
    }
    require(is_plan(hoisted.plan.get()) && result_count(hoisted.plan.get()) == hoisted.slots.size(),
            "a hoisted plan does not match its slots");
  }
}

Opcode opcode_of(std::string_view name) {
  if (name == "jump") return Opcode::kJump;
  if (name == "jump_unless") return Opcode::kJumpUnless;
  if (name == "repeat_if") return Opcode::kRepeatIf;
  return Opcode::kKernel;
}

void read_instructions(Reader entries, Program& program) {
  std::vector<size_t> first_params;
  while (entries.more()) {
    Reader fields = entries.group();
    const char* name = PyUnicode_AsUTF8(fields.object());
    require(name != nullptr, "");
    Instruction instruction{opcode_of(name), 0, nullptr, nullptr, program.operands.size()};
    if (instruction.opcode == Opcode::kKernel && !(instruction.kernel = find_kernel(name))) {
      PyErr_Format(PyExc_LookupError, "there is no native kernel named '%s'.", name);
      throw Raised{};
    }
    first_params.push_back(program.params.size());
    for (Reader each = fields.group(); each.more();) program.params.push_back(each.integer());
    for (Reader each = fields.group(); each.more(); ++instruction.operand_count) {
      program.operands.push_back({each.index(program.slot_count), each.index(kAny)});
    }
    program.instructions.push_back(instruction);
  }
  for (size_t i = 0; i < first_params.size(); ++i) {
    program.instructions[i].params = program.params.data() + first_params[i];
  }
}

PyObject* plan_new(PyTypeObject* type, PyObject* args, PyObject*) {
  try {
    PyObject* values = PyTuple_GET_SIZE(args) > 7 ? PyTuple_GET_ITEM(args, 7) : nullptr;
    require(!values || PyBytes_Check(values), "expected bytes");
    Reader fields(args, values);
    auto program = std::make_unique<Program>();
    program->slot_count = fields.index(kAny);
    program->arena_bytes = fields.index(kAny);
    for (Reader each = fields.group(); each.more();) read_binding(each.group(), *program);
    read_instructions(fields.group(), *program);
    for (Reader each = fields.group(); each.more();) {
      program->results.push_back(read_result(each.group(), *program));
    }
    program->releases_gil = fields.integer() != 0;
    PyObject* source = fields.object();
    PyObject* self = type->tp_alloc(type, 0);
    if (!self) return nullptr;
    as_plan(self)->program = program.release();
    as_plan(self)->source = Py_NewRef(source);
    return self;
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

int plan_traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_plan(self)->source);
  if (const Program* program = as_plan(self)->program) {
    for (const Hoisted& hoisted : program->hoisted) Py_VISIT(hoisted.plan.get());
  }
  return 0;
}

void plan_dealloc(PyObject* self) {
  PyObject_GC_UnTrack(self);
  if (as_plan(self)->weak_references) PyObject_ClearWeakRefs(self);
  delete as_plan(self)->program;
  Py_XDECREF(as_plan(self)->source);
  free_object(self);
}

PyObject* plan_run(PyObject* self, PyObject* arrays) {
  Ref items(PySequence_Tuple(arrays));
  if (!items) return nullptr;
  return run_plan_to_list(self, PySequence_Fast_ITEMS(items.get()), PyTuple_GET_SIZE(items.get()));
}

PyObject* get_arena_bytes(PyObject* self, void*) {
  return PyLong_FromSize_t(as_plan(self)->program->arena_bytes);
}

}  // namespace

int add_plan(PyObject* module) {
  static PyMethodDef methods[] = {
      {"run", plan_run, METH_O, "The results for some arrays, or None if the plan declines them."},
      {}};
  static PyMemberDef members[] = {
      {"source", T_OBJECT, offsetof(PlanObject, source), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(PlanObject, weak_references), READONLY, nullptr},
      {}};
  static PyGetSetDef properties[] = {{"arena_bytes", get_arena_bytes, nullptr, nullptr, nullptr},
                                     {}};
  PyType_Slot slots[] = {type_slot(Py_tp_new, plan_new),
                         type_slot(Py_tp_dealloc, plan_dealloc),
                         type_slot(Py_tp_traverse, plan_traverse),
                         type_slot(Py_tp_methods, methods),
                         type_slot(Py_tp_members, members),
                         type_slot(Py_tp_getset, properties),
                         {}};
  plan_type =
      add_type(module, "headrace._native.Plan", sizeof(PlanObject), Py_TPFLAGS_HAVE_GC, slots);
  return plan_type ? 0 : -1;
}

}  // namespace headrace

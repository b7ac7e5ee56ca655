// What a plan holds, and the loop that executes it. `backends/cpu/assembler.py` writes it.
#pragma once

#include <cstdint>
#include <vector>

#include "kernel.h"
#include "python_api.h"

namespace headrace {

// A run gives each slot an address: of the arena (slot 0), an argument, a constant or a result.
struct Operand {
  size_t slot;
  size_t offset;
};

enum class Opcode {
  kKernel,
  kJump,        // To instruction params[0].
  kJumpUnless,  // The same, unless operand 0 is true.
  kRepeatIf,    // The same, backwards, if operand 0 is true.
};

struct Instruction {
  Opcode opcode;
  uint32_t operand_count;
  Kernel kernel;
  const int64_t* params;
  size_t first_operand;
};

// A dense array's type and shape, and the slot in which it lies.
struct Layout {
  size_t slot = 0;
  Ref dtype;
  std::vector<npy_intp> shape;
  size_t bytes = 0;

  PyArray_Descr* descr() const { return reinterpret_cast<PyArray_Descr*>(dtype.get()); }
  int rank() const { return static_cast<int>(shape.size()); }
};

struct Input : Layout {
  size_t argument;
};

struct Variable : Input {
  bool is_written;
};

struct Allocation : Layout {
  size_t donor;  // The slot of a variable whose array may be overwritten instead, or 0.
};

struct Result : Layout {
  Py_ssize_t offset;  // Negative for the slot's own array; otherwise the result is a view.
};

struct Assignment {
  size_t variable;
  Result value;
  size_t ready_at;  // Once execution has reached this instruction, the assignment holds.
};

// Work that depends only on constants and on variables, in a plan that remembers its results.
struct Hoisted {
  Ref plan;
  std::vector<size_t> arguments;
  std::vector<size_t> slots;
};

struct GrowingList {
  size_t slot;
  Py_ssize_t argument;    // The bytes that it starts as, which the run takes over, or -1.
  size_t expected_bytes;  // What the last run needed.
};

struct Program {
  std::vector<Instruction> instructions;
  std::vector<int64_t> params;
  std::vector<Operand> operands;
  size_t slot_count = 1;
  size_t arena_bytes = 0;
  size_t argument_count = 0;
  bool releases_gil = false;

  std::vector<std::pair<size_t, Ref>> constants;
  std::vector<Input> inputs;
  std::vector<Variable> variables;
  std::vector<Hoisted> hoisted;
  std::vector<Allocation> allocations;
  std::vector<GrowingList> lists;
  std::vector<Result> results;
  std::vector<Assignment> assignments;

  // The results of the last run as a hoisted plan, and the variable versions that they are for.
  std::vector<Ref> remembered;
  std::vector<uint64_t> remembered_versions;
};

struct PlanObject {
  PyObject ob_base;
  Program* program;
  PyObject* source;  // Words failures and names instructions, or is None.
  PyObject* weak_references;
};

inline PlanObject* as_plan(PyObject* object) { return reinterpret_cast<PlanObject*>(object); }

// The addresses of one run, and the arrays that own them.
struct Frame {
  char** addresses;
  PyObject** arrays;
  int64_t* nanoseconds = nullptr;  // Per instruction, when profiling.
  int64_t* counts = nullptr;
};

int64_t nanoseconds_now();

// The array of bytes that holds an empty list.
PyObject* new_list(int64_t capacity);

// Called with the GIL. Returns the index at which execution stopped: the number of instructions
// if all went well. Otherwise a kernel met bad data, or an exception is set.
size_t execute(const Program& program, Frame& frame);

}  // namespace headrace

// The instruction loop.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <new>

#include "allocator.h"
#include "denormals.h"
#include "lists.h"
#include "pool.h"
#include "program.h"

namespace headrace {
namespace {

constexpr int64_t kSignalInterval = 50'000'000;  // Nanoseconds between looks for Ctrl-C.

class Executor {
 public:
  Executor(const Program& program, Frame& frame)
      : program_(program), frame_(frame), buffers_(program.operands.size()) {}

  size_t run() {
    find_buffers();
    if (program_.releases_gil) thread_ = PyEval_SaveThread();
    bool out_of_memory = false;
    try {
      FlushDenormals flush;
      frame_.counts ? loop<true>() : loop<false>();
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
    if (thread_) retake_gil(thread_);
    if (out_of_memory) PyErr_SetString(PyExc_MemoryError, "cannot allocate working memory.");
    return current_ - program_.instructions.data();
  }

 private:
  // Once for the run, so that a loop's instructions cost little more than a call each.
  void find_buffers() {
    void** buffer = buffers_.data();
    for (const Operand& each : program_.operands)
      *buffer++ = frame_.addresses[each.slot] + each.offset;
  }

  template <bool kTimed>
  void loop() {
    const Instruction* const first = program_.instructions.data();
    const Instruction* const end = first + program_.instructions.size();
    void* const* const all_buffers = buffers_.data();
    for (const Instruction* next = first; next != end;) {
      const Instruction& instruction = *(current_ = next++);
      void* const* buffers = all_buffers + instruction.first_operand;
      if (__builtin_expect(instruction.opcode == Opcode::kKernel, 1)) {
        int64_t start = kTimed ? nanoseconds_now() : 0;
        if (int status = instruction.kernel(instruction.params, buffers); status != 0) {
          if (status != kGrowList || !grow_list(instruction)) return;
          --next;
        } else if (kTimed) {
          frame_.nanoseconds[current_ - first] += nanoseconds_now() - start;
          ++frame_.counts[current_ - first];
        }
      } else if (instruction.opcode == Opcode::kRepeatIf) {
        if (!*static_cast<const char*>(buffers[0])) continue;
        const bool is_quick = instruction.params[1];  // Says the assembler, of the body.
        if ((--until_clock_ == 0 || !is_quick) && interrupted()) return;
        next = first + instruction.params[0];
      } else if (instruction.opcode == Opcode::kJump || !*static_cast<const char*>(buffers[0])) {
        next = first + instruction.params[0];
      }
    }
    current_ = end;
  }

  template <class F>
  bool with_gil(F f) {
    if (thread_) retake_gil(thread_);
    bool result = f();
    if (thread_) thread_ = PyEval_SaveThread();
    return result;
  }

  // Reading the clock costs as much as a scalar loop's iteration, so quick loops do it rarely.
  bool interrupted() {
    int64_t now = nanoseconds_now();
    clock_period_ = now - last_clock_ < 100'000 ? std::min(clock_period_ * 2, 256) : 1;
    until_clock_ = clock_period_;
    last_clock_ = now;
    if (last_signal_check_ == 0) last_signal_check_ = now;
    if (now - last_signal_check_ < kSignalInterval) return false;
    last_signal_check_ = now;
    return with_gil([] { return PyErr_CheckSignals() != 0; });
  }

  bool grow_list(const Instruction& asking) {
    size_t slot = program_.operands[asking.first_operand + asking.operand_count - 1].slot;
    return with_gil([&] {
      auto* old = reinterpret_cast<ListHeader*>(frame_.addresses[slot]);
      PyObject* grown = new_list(std::max(old->wanted, 2 * old->capacity));
      if (!grown) return false;
      auto* list = static_cast<ListHeader*>(PyArray_DATA(as_array(grown)));
      list->length = old->length;
      list->used = old->used;
      std::memcpy(list->items(), old->items(), old->used);
      frame_.addresses[slot] = reinterpret_cast<char*>(list);
      Py_SETREF(frame_.arrays[slot], grown);
      find_buffers();
      return true;
    });
  }

  const Program& program_;
  Frame& frame_;
  SmallArray<void*, 128> buffers_;
  PyThreadState* thread_ = nullptr;
  const Instruction* current_ = nullptr;
  int until_clock_ = 1, clock_period_ = 1;
  int64_t last_clock_ = 0, last_signal_check_ = 0;
};

}  // namespace

int64_t nanoseconds_now() {
  auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(now).count();
}

PyObject* new_list(int64_t capacity) {
  static PyArray_Descr* byte = PyArray_DescrFromType(NPY_UINT8);
  npy_intp size = sizeof(ListHeader) + capacity;
  PyObject* array = new_array(byte, 1, &size, size);
  if (array) *static_cast<ListHeader*>(PyArray_DATA(as_array(array))) = {0, 0, capacity, 0, {}};
  return array;
}

size_t execute(const Program& program, Frame& frame) { return Executor(program, frame).run(); }

// Fails unless its first buffer is true. The others are only kept for the message.
HEADRACE_KERNEL(check) { return !*static_cast<const char*>(buffers[0]); }

// params: bytes. The two buffers are the same or do not overlap.
HEADRACE_KERNEL(copy_bytes) {
  constexpr int64_t kChunk = 128 << 10;
  const int64_t bytes = params[0];
  const char* from = static_cast<const char*>(buffers[0]);
  char* to = static_cast<char*>(buffers[1]);
  if (from == to) return 0;
  if (bytes == 4) return std::memcpy(to, from, 4), 0;
  if (bytes <= kChunk) return std::memcpy(to, from, bytes), 0;
  parallel_for((bytes + kChunk - 1) / kChunk, [&](int64_t task) {
    int64_t start = task * kChunk;
    std::memcpy(to + start, from + start, std::min(kChunk, bytes - start));
  });
  return 0;
}

}  // namespace headrace

// Programs whose values are all scalars, such as the counters and conditions of loops.
#include "../../kernel.h"
#include "../runs.h"
#include "loops.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int kMaxSlots = 512;

struct Place {
  int64_t buffer, size, slot;
};

struct Step {
  int64_t opcode, a, b, c;
};

// A slot holds its value in its first bytes. Whole slots are always written, since a load that
// spans two stores waits for both.
template <class T>
HEADRACE_INLINE uint64_t to_slot(T value) {
  uint64_t slot = 0;
  __builtin_memcpy(&slot, &value, sizeof value);
  return slot;
}

__attribute__((noinline)) int run_loop(const Step& step, const uint64_t* slots, uint64_t* result) {
  const Vec<uint64_t> operands[] = {splat(slots[step.a]), splat(slots[step.b]),
                                    splat(slots[step.c])};
  alignas(64) char out[kVectorBytes] = {};
  const auto* in = reinterpret_cast<const char*>(operands);
  const int failed = loop_of(step.opcode)(out, in, in + kVectorBytes, in + 2 * kVectorBytes, 1, 7);
  *result = read_as<uint64_t>(out);
  return failed;
}

}  // namespace

#define HEADRACE_CASE(primitive, type, T, operator)                                    \
  case primitive* kTypes + type:                                                       \
    *next = to_slot(read_as<T>(slots + step->a) operator read_as<T>(slots + step->b)); \
    break;

#define HEADRACE_CASES(type, T, Wrapping)     \
  HEADRACE_CASE(kAdd, type, Wrapping, +)      \
  HEADRACE_CASE(kSubtract, type, Wrapping, -) \
  HEADRACE_CASE(kMultiply, type, Wrapping, *) \
  HEADRACE_CASE(kLess, type, T, <)            \
  HEADRACE_CASE(kLessEqual, type, T, <=)      \
  HEADRACE_CASE(kEqual, type, T, ==)

// Parameters: the numbers of immediates, inputs, steps and outputs, then each of those lists.
// The first three fill the slots in their order.
HEADRACE_KERNEL(scalars) {
  uint64_t slots[kMaxSlots], *next = slots;
  const int64_t* immediate = params + 4;
  for (const int64_t* end = immediate + params[0]; immediate != end; ++immediate) {
    *next++ = *immediate;
    asm("" : "+r"(next));  // A call to memcpy would cost more than the loop.
  }
  const auto* input = reinterpret_cast<const Place*>(immediate);
  for (const Place* end = input + params[1]; input != end; ++input) {
    *next++ = pattern_of(static_cast<const char*>(buffers[input->buffer]), input->size);
  }
  const auto* step = reinterpret_cast<const Step*>(input);
  for (const Step* end = step + params[2]; step != end; ++step, ++next) {
    switch (step->opcode) {
      HEADRACE_CASES(kFloat32, float, float)
      HEADRACE_CASES(kFloat64, double, double)
      HEADRACE_CASES(kInt32, int32_t, uint32_t)
      HEADRACE_CASES(kInt64, int64_t, uint64_t)
      HEADRACE_CASE(kDivide, kFloat32, float, /)
      HEADRACE_CASE(kDivide, kFloat64, double, /)
      HEADRACE_CASE(kAnd, kByte, uint8_t, &)
      default:
        if (run_loop(*step, slots, next)) return 1;
    }
  }
  const auto* output = reinterpret_cast<const Place*>(step);
  for (const Place* end = output + params[3]; output != end; ++output) {
    void* to = buffers[output->buffer];
    if (output->size == 4) __builtin_memcpy(to, slots + output->slot, 4);
    if (output->size == 8) __builtin_memcpy(to, slots + output->slot, 8);
    if (output->size == 1) __builtin_memcpy(to, slots + output->slot, 1);
  }
  return 0;
}

}  // namespace headrace::HEADRACE_ISA

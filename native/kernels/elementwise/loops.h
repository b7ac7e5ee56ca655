// The primitives of register programs: one SIMD loop for each operation and element type.
#pragma once

#include "../simd.h"

namespace headrace::HEADRACE_ISA {

// The order of these lists is shared with `lowerings/_encoding.py`.
enum Type { kFloat32, kFloat64, kInt32, kInt64, kByte, kTypes };  // A bool is a byte, 0 or 1.

// clang-format off
enum Primitive {
  kAdd, kSubtract, kMultiply, kDivide, kLess, kLessEqual, kEqual, kNotEqual,
  kCopy, kMinimum, kMaximum, kNegate, kAbsolute, kSelect, kAnd, kOr, kXor,
  kRemainder, kFloorDivide, kFloorMod, kCheckedIndex, kGate, kSquaredDifference,
  kMultiplyAdd, kMultiplySubtract, kMultiplySubtractFrom, kMultiplyMultiply,
  kAddAdd, kAddMultiply, kSubtractMultiply, kDivideAdd, kDivideSubtractFrom,
  kToFloat32, kToFloat64, kToInt32, kToInt64, kToBool,
  kSqrt, kExp, kExpm1, kLog, kLog1p, kTanh, kSigmoid, kErf, kErfc, kSin, kCos, kPower,
  kFloor, kRint, kSqrtAdd,
  kPrimitives, kFirstFunction = kSqrt,
};
// clang-format on

// A loop may read and write up to the next multiple of this many elements.
constexpr int64_t kGranule = kLanes<float>;

// Applies a primitive to `count` elements, and returns nonzero if one of them is invalid. Bit i of
// `uniform` says that operand i is one vector, which holds the same element throughout.
using Loop = int (*)(char* out, const char* a, const char* b, const char* c, int64_t count,
                     int64_t uniform);

struct LoopTable {
  Loop of[kPrimitives * kTypes];
};

extern const LoopTable kArithmeticLoops, kFunctionLoops;

// An opcode is a primitive times kTypes, plus the type of its last operand.
HEADRACE_INLINE Loop loop_of(int64_t opcode) {
  return (opcode < kFirstFunction * kTypes ? kArithmeticLoops : kFunctionLoops).of[opcode];
}

// Walks over one operand, `Lanes` elements at a time.
template <class T, int Lanes = kLanes<T>>
struct Operand {
  const char* at;
  int64_t step;

  HEADRACE_INLINE Operand(const char* first, int64_t is_uniform)
      : at(first), step(is_uniform ? 0 : Lanes * sizeof(T)) {}

  HEADRACE_INLINE auto next() {
    const char* from = at;
    at += step;
    if constexpr (Lanes == 1) {
      return *reinterpret_cast<const T*>(from);
    } else {
      Vec<T, Lanes> value;
      __builtin_memcpy(&value, from, sizeof value);
      return value;
    }
  }
};

template <class V>
HEADRACE_INLINE void put(char*& out, V value) {
  __builtin_memcpy(out, &value, sizeof value);
  out += sizeof value;
}

template <class T>
constexpr int kLoopLanes = sizeof(T) == 1 ? kGranule : kLanes<T>;

// Defines `Name::apply`, the operation on `a`, `b` and `c` for the loops below.
#define HEADRACE_OPERATION(Name, ...)                                  \
  struct Name {                                                        \
    template <class V>                                                 \
    static HEADRACE_INLINE auto apply(V a, [[maybe_unused]] V b = V(), \
                                      [[maybe_unused]] V c = V()) {    \
      return __VA_ARGS__;                                              \
    }                                                                  \
  }

template <class T, class Op, int Arity, int Lanes = kLoopLanes<T>>
int map(char* out, const char* a, const char* b, const char* c, int64_t count, int64_t uniform) {
  Operand<T, Lanes> x(a, uniform & 1), y(b, uniform & 2), z(c, uniform & 4);
  for (int64_t i = 0; i < count; i += Lanes) {
    if constexpr (Arity == 1) put(out, Op::apply(x.next()));
    if constexpr (Arity == 2) put(out, Op::apply(x.next(), y.next()));
    if constexpr (Arity == 3) put(out, Op::apply(x.next(), y.next(), z.next()));
  }
  return 0;
}

}  // namespace headrace::HEADRACE_ISA

// Loops for arithmetic, comparisons, selection and casts.
#include <type_traits>

#include "bytes.h"
#include "loops.h"

namespace headrace::HEADRACE_ISA {
namespace {

template <class T>
using IntegerLike = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

HEADRACE_OPERATION(Copy, a);
HEADRACE_OPERATION(Add, a + b);
HEADRACE_OPERATION(Subtract, a - b);
HEADRACE_OPERATION(Multiply, a* b);
// The product is rounded before the sum, as it is when the two ops run apart.
HEADRACE_OPERATION(MultiplyAdd, in_register(a* b) + c);
HEADRACE_OPERATION(MultiplySubtract, in_register(a* b) - c);
HEADRACE_OPERATION(MultiplySubtractFrom, c - in_register(a * b));
HEADRACE_OPERATION(MultiplyMultiply, a * b * c);
HEADRACE_OPERATION(AddAdd, a + b + c);
HEADRACE_OPERATION(AddMultiply, (a + b) * c);
HEADRACE_OPERATION(SubtractMultiply, (a - b) * c);
HEADRACE_OPERATION(SquaredDifference, (a - b) * (a - b));
HEADRACE_OPERATION(Divide, a / b);
HEADRACE_OPERATION(DivideAdd, a / b + c);
HEADRACE_OPERATION(DivideSubtractFrom, c - a / b);
HEADRACE_OPERATION(Minimum, min_or_nan(a, b));
HEADRACE_OPERATION(Maximum, max_or_nan(a, b));
HEADRACE_OPERATION(Negate, -a);
HEADRACE_OPERATION(Magnitude, min(a, -a));  // Of an integer's unsigned bits, which may wrap.
HEADRACE_OPERATION(ClearSign, (a << 1) >> 1);
HEADRACE_OPERATION(Gate, a* bit_cast<V>((b > 0) & bit_cast<decltype(b > 0)>(V{} + 1)));
HEADRACE_OPERATION(And, a& b);
HEADRACE_OPERATION(Or, a | b);
HEADRACE_OPERATION(Xor, a ^ b);
HEADRACE_OPERATION(Less, a < b);
HEADRACE_OPERATION(LessEqual, a <= b);
HEADRACE_OPERATION(Equal, a == b);
HEADRACE_OPERATION(NotEqual, a != b);
HEADRACE_OPERATION(IsTrue, a != 0);

// Four vectors at a time, with the uniform operands in registers. The first is not one of them.
template <class Op, int Uniform>
HEADRACE_INLINE void map_blocks(char* out, const char* a, const char* b, const char* c,
                                int64_t bytes) {
  const auto at = [](const char* from) { return load(reinterpret_cast<const float*>(from)); };
  const Vec<float> y = at(b), z = at(c);
  for (const char* end = a + bytes; a != end;) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i, a += kVectorBytes, b += kVectorBytes, c += kVectorBytes) {
      put(out, Op::apply(at(a), Uniform & 2 ? y : at(b), Uniform & 4 ? z : at(c)));
    }
  }
}

// Like `map`, but with less overhead for float, whose cheap ops are most of what networks run.
template <class T, class Op, int Arity>
int quick_map(char* out, const char* a, const char* b, const char* c, int64_t count,
              int64_t uniform) {
  if constexpr (std::is_same_v<T, float>) {
    const int64_t whole = uniform & 1 ? 0 : count & -(4 * kLanes<T>), bytes = whole * sizeof(T);
    if (uniform == 0) map_blocks<Op, 0>(out, a, b, c, bytes);
    if (uniform == 2) map_blocks<Op, 2>(out, a, b, c, bytes);
    if (uniform == 4 && Arity == 3) map_blocks<Op, 4>(out, a, b, c, bytes);
    if (uniform == 6 && Arity == 3) map_blocks<Op, 6>(out, a, b, c, bytes);
    if ((count -= whole) == 0) return 0;
    out += bytes, a += bytes, b += uniform & 2 ? 0 : bytes, c += uniform & 4 ? 0 : bytes;
  }
  return map<T, Op, Arity>(out, a, b, c, count, uniform);
}

template <class T, class Op>
int compare(char* out, const char* a, const char* b, const char*, int64_t count, int64_t uniform) {
  constexpr int lanes = kLoopLanes<T>;
  Operand<T, lanes> x(a, uniform & 1), y(b, uniform & 2);
  for (int64_t i = 0; i < count; i += lanes) {
    const auto first = x.next();
    const auto mask = Op::apply(first, std::is_same_v<Op, IsTrue> ? first : y.next());
    if constexpr (sizeof(T) == 1) {
      put(out, mask & 1);
    } else {
      put_truths(out, mask);
    }
  }
  return 0;
}

template <class T>
int select(char* out, const char* a, const char* b, const char* c, int64_t count, int64_t uniform) {
  constexpr int lanes = kLoopLanes<T>;
  Operand<uint8_t, lanes> condition(a, uniform & 1);
  Operand<T, lanes> x(b, uniform & 2), y(c, uniform & 4);
  for (int64_t i = 0; i < count; i += lanes) {
    const auto yes = x.next(), no = y.next();
    if constexpr (sizeof(T) == 1) {
      put(out, condition.next() != 0 ? yes : no);
    } else {
      put(out, widen_bytes<T>(condition.next()) != 0 ? yes : no);
    }
  }
  return 0;
}

template <class From, class To>
int convert(char* out, const char* a, const char*, const char*, int64_t count, int64_t uniform) {
  constexpr int lanes = sizeof(From) > sizeof(To) ? kLanes<From> : kLanes<To>;
  using Result = Vec<To, lanes>;
  Operand<From, lanes> x(a, uniform & 1);
  for (int64_t i = 0; i < count; i += lanes) {
    if constexpr (sizeof(From) == 1) {
      put(out, __builtin_convertvector(widen_bytes<IntegerLike<To>>(x.next()), Result));
    } else {
      put(out, __builtin_convertvector(x.next(), Result));
    }
  }
  return 0;
}

inline float modulo(float a, float b) { return __builtin_fmodf(a, b); }
inline double modulo(double a, double b) { return __builtin_fmod(a, b); }

// No SIMD unit divides integers. The smallest integer divided by -1 wraps, and must not trap.
template <class T, Primitive Kind>
int divide(char* out, const char* a, const char* b, const char*, int64_t count, int64_t uniform) {
  Operand<T, 1> dividends(a, uniform & 1), divisors(b, uniform & 2);
  for (int64_t i = 0; i < count; ++i) {
    const T x = dividends.next(), y = divisors.next();
    T quotient = 0, rest = 0;
    if constexpr (std::is_integral_v<T>) {
      if (y == 0) return 1;
      quotient = y == -1 ? static_cast<T>(0 - static_cast<uint64_t>(x)) : x / y;
      rest = y == -1 ? 0 : x % y;
    } else {
      rest = modulo(x, y);
    }
    if (Kind == kFloorDivide || Kind == kFloorMod) {
      if (rest != 0 && (rest < 0) != (y < 0)) quotient -= 1, rest += y;
      if (rest == 0) rest = y < 0 ? -T{} : T{};
    }
    put(out, Kind == kDivide || Kind == kFloorDivide ? quotient : rest);
  }
  return 0;
}

// Doubles divide 32-bit integers exactly. Only the divisors 0 and -1 need more care.
template <Primitive Kind>
int divide_int32(char* out, const char* a, const char* b, const char* c, int64_t count,
                 int64_t uniform) {
  constexpr int lanes = kLanes<double>;
  using Integers = Vec<int32_t, lanes>;
  Operand<int32_t, 1> checked(b, 0);
  uint32_t nearest = 2;
  for (int64_t i = uniform & 2 ? 1 : count; i > 0; --i) nearest = min(nearest, checked.next() + 1u);
  const int64_t whole = nearest < 2 ? 0 : count & -lanes;
  Operand<int32_t, lanes> dividends(a, uniform & 1), divisors(b, uniform & 2);
  for (int64_t i = 0; i < whole; i += lanes) {
    const Integers x = dividends.next(), y = divisors.next();
    const auto ratio =
        __builtin_convertvector(x, Vec<double>) / __builtin_convertvector(y, Vec<double>);
    Integers quotient = __builtin_convertvector(ratio, Integers), rest = x - quotient * y;
    if (Kind == kFloorDivide || Kind == kFloorMod) {
      const Integers rounded_up = (rest != 0) & ((rest ^ y) < 0);
      quotient += rounded_up, rest += rounded_up & y;
    }
    put(out, Kind == kDivide || Kind == kFloorDivide ? quotient : rest);
  }
  return divide<int32_t, Kind>(out, dividends.at, divisors.at, c, count - whole, uniform);
}

template <class T, Primitive Kind>
constexpr Loop kDivision = std::is_same_v<T, int32_t> ? divide_int32<Kind> : divide<T, Kind>;

// Passes indices on, and fails unless they are below the second operand.
template <class T>
int checked_index(char* out, const char* a, const char* b, const char*, int64_t count,
                  int64_t uniform) {
  Operand<T, 1> indices(a, uniform & 1), limits(b, uniform & 2);
  for (int64_t i = 0; i < count; ++i) {
    const T index = indices.next();
    if (index < 0 || index >= limits.next()) return 1;
    put(out, index);
  }
  return 0;
}

template <class T>
constexpr void add_loops(LoopTable& table, Type type) {
  const auto set = [&](Primitive primitive, Loop loop) {
    table.of[primitive * kTypes + type] = loop;
  };
  using Bits = std::conditional_t<sizeof(T) == 1, uint8_t, std::make_unsigned_t<IntegerLike<T>>>;
  set(kCopy, map<Bits, Copy, 1>);
  set(kEqual, compare<T, Equal>);
  set(kNotEqual, compare<T, NotEqual>);
  set(kToBool, compare<T, IsTrue>);
  set(kToFloat32, convert<T, float>);
  set(kToFloat64, convert<T, double>);
  set(kToInt32, convert<T, int32_t>);
  set(kToInt64, convert<T, int64_t>);
  set(kSelect, select<std::conditional_t<sizeof(T) == 1, uint8_t, IntegerLike<T>>>);
  if constexpr (std::is_integral_v<T>) {
    set(kAnd, map<Bits, And, 2>);
    set(kOr, map<Bits, Or, 2>);
    set(kXor, map<Bits, Xor, 2>);
  }
  if constexpr (sizeof(T) > 1) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, Bits, T>;
    set(kAdd, quick_map<Wrapping, Add, 2>);
    set(kSubtract, quick_map<Wrapping, Subtract, 2>);
    set(kMultiply, quick_map<Wrapping, Multiply, 2>);
    set(kSquaredDifference, quick_map<Wrapping, SquaredDifference, 2>);
    set(kNegate, map<Wrapping, Negate, 1>);
    set(kMinimum, quick_map<T, Minimum, 2>);
    set(kMaximum, quick_map<T, Maximum, 2>);
    set(kLess, compare<T, Less>);
    set(kLessEqual, compare<T, LessEqual>);
    set(kRemainder, kDivision<T, kRemainder>);
    set(kFloorMod, kDivision<T, kFloorMod>);
    if constexpr (std::is_integral_v<T>) {
      set(kAbsolute, map<Bits, Magnitude, 1>);
      set(kDivide, kDivision<T, kDivide>);
      set(kFloorDivide, kDivision<T, kFloorDivide>);
      set(kCheckedIndex, checked_index<T>);
    } else {
      set(kAbsolute, map<Bits, ClearSign, 1>);
      set(kDivide, map<T, Divide, 2>);
      set(kDivideAdd, map<T, DivideAdd, 3>);
      set(kDivideSubtractFrom, map<T, DivideSubtractFrom, 3>);
      set(kGate, quick_map<T, Gate, 2>);
      set(kMultiplyAdd, quick_map<T, MultiplyAdd, 3>);
      set(kMultiplySubtract, quick_map<T, MultiplySubtract, 3>);
      set(kMultiplySubtractFrom, quick_map<T, MultiplySubtractFrom, 3>);
      set(kMultiplyMultiply, quick_map<T, MultiplyMultiply, 3>);
      set(kAddAdd, quick_map<T, AddAdd, 3>);
      set(kAddMultiply, quick_map<T, AddMultiply, 3>);
      set(kSubtractMultiply, quick_map<T, SubtractMultiply, 3>);
    }
  }
}

constexpr LoopTable make_table() {
  LoopTable table{};
  add_loops<float>(table, kFloat32);
  add_loops<double>(table, kFloat64);
  add_loops<int32_t>(table, kInt32);
  add_loops<int64_t>(table, kInt64);
  add_loops<uint8_t>(table, kByte);
  return table;
}

}  // namespace

// A constant, so that loading the module runs no code of an instruction set that may be missing.
constexpr LoopTable kArithmeticLoops = make_table();

}  // namespace headrace::HEADRACE_ISA

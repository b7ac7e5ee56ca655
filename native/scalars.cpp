// Arithmetic on single elements, for loops whose state is a few numbers. A vector kernel's set-up
// would cost ten times the work. Kernels are named like `scalar_AddV2_float32`.
#include <string>
#include <type_traits>

#include "kernel.h"

namespace headrace {
namespace {

// Signed integers wrap around, as TensorFlow's do.
template <class T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::common_type<T>>::type;

template <class T>
struct Ops {
  using W = Wrapping<T>;
  static T add(T x, T y) { return W(x) + W(y); }
  static T subtract(T x, T y) { return W(x) - W(y); }
  static T multiply(T x, T y) { return W(x) * W(y); }
  static T divide(T x, T y) { return x / y; }
  static T negate(T x) { return -W(x); }
  static T square(T x) { return multiply(x, x); }
  static T root(T x) { return sizeof(T) == 4 ? __builtin_sqrtf(x) : __builtin_sqrt(x); }
  static T maximum(T x, T y) { return x > y || x != x ? x : y; }
  static T minimum(T x, T y) { return x < y || x != x ? x : y; }
  static bool less(T x, T y) { return x < y; }
  static bool less_equal(T x, T y) { return x <= y; }
  static bool greater(T x, T y) { return x > y; }
  static bool greater_equal(T x, T y) { return x >= y; }
  static bool equal(T x, T y) { return x == y; }
  static bool not_equal(T x, T y) { return x != y; }
};

bool both(char x, char y) { return x && y; }
bool either(char x, char y) { return x || y; }
bool opposite(char x) { return !x; }

template <class To, class From>
To convert(From x) {
  return static_cast<To>(x);
}

template <class T, auto kFunction>
int unary(const int64_t*, void* const* buffers) {
  auto result = kFunction(*static_cast<T*>(buffers[0]));
  *static_cast<decltype(result)*>(buffers[1]) = result;
  return 0;
}

template <class T, auto kFunction>
int binary(const int64_t*, void* const* buffers) {
  auto result = kFunction(*static_cast<T*>(buffers[0]), *static_cast<T*>(buffers[1]));
  *static_cast<decltype(result)*>(buffers[2]) = result;
  return 0;
}

template <class T, bool kRemainder>
int floor_division(const int64_t*, void* const* buffers) {
  const T x = *static_cast<T*>(buffers[0]), y = *static_cast<T*>(buffers[1]);
  if (y == 0) return 1;
  T quotient = y == -1 ? Ops<T>::negate(x) : x / y, remainder = y == -1 ? 0 : x % y;
  if (remainder != 0 && (remainder < 0) != (y < 0)) --quotient, remainder += y;
  *static_cast<T*>(buffers[2]) = kRemainder ? remainder : quotient;
  return 0;
}

template <class T>
int select(const int64_t*, void* const* buffers) {
  *static_cast<T*>(buffers[3]) = *static_cast<T*>(buffers[*static_cast<char*>(buffers[0]) ? 1 : 2]);
  return 0;
}

void add(const char* op, const char* type, Kernel kernel) {
  register_kernel("baseline", (std::string("scalar_") + op + "_" + type).c_str(), kernel);
}

template <class T>
void add_numeric(const char* type) {
  using O = Ops<T>;
  add("AddV2", type, binary<T, O::add>);
  add("Sub", type, binary<T, O::subtract>);
  add("Mul", type, binary<T, O::multiply>);
  add("Neg", type, unary<T, O::negate>);
  add("Square", type, unary<T, O::square>);
  add("Maximum", type, binary<T, O::maximum>);
  add("Minimum", type, binary<T, O::minimum>);
  add("Less", type, binary<T, O::less>);
  add("LessEqual", type, binary<T, O::less_equal>);
  add("Greater", type, binary<T, O::greater>);
  add("GreaterEqual", type, binary<T, O::greater_equal>);
  add("Equal", type, binary<T, O::equal>);
  add("NotEqual", type, binary<T, O::not_equal>);
  add("SelectV2", type, select<T>);
  add("float32", type, unary<T, convert<float, T>>);
  add("float64", type, unary<T, convert<double, T>>);
  if constexpr (std::is_integral_v<T>) {
    add("FloorDiv", type, floor_division<T, false>);
    add("FloorMod", type, floor_division<T, true>);
    add("int32", type, unary<T, convert<int32_t, T>>);
    add("int64", type, unary<T, convert<int64_t, T>>);
  } else {
    add("RealDiv", type, binary<T, O::divide>);
    add("Sqrt", type, unary<T, O::root>);
  }
}

[[maybe_unused]] const bool registered = [] {
  add_numeric<float>("float32");
  add_numeric<double>("float64");
  add_numeric<int32_t>("int32");
  add_numeric<int64_t>("int64");
  add("LogicalAnd", "bool", binary<char, both>);
  add("LogicalOr", "bool", binary<char, either>);
  add("LogicalNot", "bool", unary<char, opposite>);
  return true;
}();

}  // namespace

}  // namespace headrace

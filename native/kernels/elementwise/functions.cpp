// Loops for the elementary functions.
#include "functions.h"

#include "loops.h"

namespace headrace::HEADRACE_ISA {
namespace {

template <class V>
using MathOf = Math<std::decay_t<decltype(V{}[0])>>;
using Wide = Math<double>;

HEADRACE_OPERATION(Sqrt, MathOf<V>::sqrt(a));
HEADRACE_OPERATION(SqrtAdd, MathOf<V>::sqrt(a) + b);
HEADRACE_OPERATION(Exp, MathOf<V>::exp(a));
HEADRACE_OPERATION(Expm1, MathOf<V>::expm1(a));
HEADRACE_OPERATION(Log, MathOf<V>::log(a));
HEADRACE_OPERATION(Log1p, MathOf<V>::log1p(a));
HEADRACE_OPERATION(Tanh, MathOf<V>::tanh(a));
HEADRACE_OPERATION(Sigmoid, MathOf<V>::sigmoid(a));
HEADRACE_OPERATION(Floor, MathOf<V>::floor(a));
HEADRACE_OPERATION(Rint, MathOf<V>::rint(a));
HEADRACE_OPERATION(Erf, MathOf<V>::erf(a));
HEADRACE_OPERATION(Erfc, MathOf<V>::erfc(a));
HEADRACE_OPERATION(LibraryErf, __builtin_erf(a));
HEADRACE_OPERATION(LibraryErfc, __builtin_erfc(a));
HEADRACE_OPERATION(LibraryPower, __builtin_pow(a, b));

template <class V>
HEADRACE_INLINE Vec<double> widened(V x) {
  return __builtin_convertvector(x, Vec<double>);
}

HEADRACE_OPERATION(Power, __builtin_convertvector(Wide::power(widened(a), widened(b)), V));

template <int Quarters>
struct Sine {
  template <class V>
  static HEADRACE_INLINE V apply(V narrow) {
    const Vec<double> x = widened(narrow);
    Vec<double> result = Wide::sine(x, Quarters);
    const Vec<double> is_far = Wide::abs(x) > Wide::kLargestAngle ? Wide::all(1) : Wide::all(0);
    if (__builtin_expect(sum_lanes<double>(is_far) != 0, 0)) {
      for (int i = 0; i < kLanes<double>; ++i) {
        if (is_far[i] != 0) result[i] = Quarters ? __builtin_cos(x[i]) : __builtin_sin(x[i]);
      }
    }
    return __builtin_convertvector(result, V);
  }
};

HEADRACE_OPERATION(Square, a* a);
HEADRACE_OPERATION(Cube, a * a * a);
HEADRACE_OPERATION(Fourth, (a * a) * (a * a));
HEADRACE_OPERATION(Inverse, 1 / a);
HEADRACE_OPERATION(Root, a == -MathOf<V>::kInfinity ? -a : MathOf<V>::sqrt(a) + 0);

// The usual exponents have loops that are many times quicker than `General`.
template <class T, Loop General>
int power(char* out, const char* a, const char* b, const char* c, int64_t count, int64_t uniform) {
  const T exponent = uniform & 2 ? *reinterpret_cast<const T*>(b) : 0;
  const Loop loop = exponent == 2     ? map<T, Square, 1>
                    : exponent == 3   ? map<T, Cube, 1>
                    : exponent == 4   ? map<T, Fourth, 1>
                    : exponent == -1  ? map<T, Inverse, 1>
                    : exponent == 0.5 ? map<T, Root, 1>
                                      : General;
  return loop(out, a, b, c, count, uniform);
}

template <class T>
constexpr void add_loops(LoopTable& table, Type type) {
  const auto set = [&](Primitive primitive, Loop loop) {
    table.of[primitive * kTypes + type] = loop;
  };
  set(kSqrt, map<T, Sqrt, 1>);
  set(kSqrtAdd, map<T, SqrtAdd, 2>);
  set(kExp, map<T, Exp, 1>);
  set(kExpm1, map<T, Expm1, 1>);
  set(kLog, map<T, Log, 1>);
  set(kLog1p, map<T, Log1p, 1>);
  set(kTanh, map<T, Tanh, 1>);
  set(kSigmoid, map<T, Sigmoid, 1>);
  set(kFloor, map<T, Floor, 1>);
  set(kRint, map<T, Rint, 1>);
  set(kSin, map<T, Sine<0>, 1, kLanes<double>>);
  set(kCos, map<T, Sine<1>, 1, kLanes<double>>);
  if constexpr (sizeof(T) == 4) {
    set(kErf, map<T, Erf, 1>);
    set(kErfc, map<T, Erfc, 1>);
    set(kPower, power<T, map<T, Power, 2, kLanes<double>>>);
  } else {
    set(kErf, map<T, LibraryErf, 1, 1>);
    set(kErfc, map<T, LibraryErfc, 1, 1>);
    set(kPower, power<T, map<T, LibraryPower, 2, 1>>);
  }
}

constexpr LoopTable make_table() {
  LoopTable table{};
  add_loops<float>(table, kFloat32);
  add_loops<double>(table, kFloat64);
  return table;
}

}  // namespace

constexpr LoopTable kFunctionLoops = make_table();

}  // namespace headrace::HEADRACE_ISA

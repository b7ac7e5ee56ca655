// Elementary functions of SIMD vectors, within a few units in the last place.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <type_traits>

#include "../simd.h"

namespace headrace::HEADRACE_ISA {

template <class T>
struct Math {
  using V = Vec<T>;
  static constexpr bool kSingle = sizeof(T) == 4;
  using Word = std::conditional_t<kSingle, uint32_t, uint64_t>;
  using Bits = Vec<Word>;

  static constexpr int kMantissa = kSingle ? 23 : 52, kBias = kSingle ? 127 : 1023;
  static constexpr Word kSign = Word{1} << (8 * sizeof(T) - 1);
  static constexpr T kInfinity = __builtin_inf(), kNan = __builtin_nan("");
  // From here on every number is whole. Adding kRounder leaves a whole number in the low bits.
  static constexpr T kWhole = Word{1} << kMantissa, kRounder = 1.5 * kWhole;
  // ln 2 in two parts. The first is short enough for its product with an exponent to be exact.
  static constexpr T kLn2Head = kSingle ? 0x1.62ep-1 : 0x1.62e42feep-1;
  static constexpr T kLn2Tail = kSingle ? 3.1946184945309417e-05 : 1.9082149292705877e-10;
  static constexpr T kOverflow = kSingle ? 88.8 : 709.9, kUnderflow = kSingle ? -87.4 : -708.5;
  static constexpr T kLog2E = 1.4426950408889634;

  static HEADRACE_INLINE V all(T value) { return splat<T>(value); }
  static HEADRACE_INLINE Bits bits(V x) { return bit_cast<Bits>(x); }
  static HEADRACE_INLINE V abs(V x) { return bit_cast<V>(bits(x) & ~kSign); }
  static HEADRACE_INLINE V signed_like(V magnitude, V x) {
    return bit_cast<V>(bits(magnitude) | (bits(x) & kSign));
  }

  // c0 + c1 x + c2 x^2 and so on.
  template <class... Rest>
  static HEADRACE_INLINE V series(V x, double first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
      return all(first);
    } else {
      return series(x, rest...) * x + static_cast<T>(first);
    }
  }

  static HEADRACE_INLINE V sqrt(V x) {
#if HEADRACE_VECTOR_BYTES == 64
    if constexpr (kSingle) return _mm512_maskz_sqrt_ps(0xFFFF, x);
    if constexpr (!kSingle) return _mm512_maskz_sqrt_pd(0xFF, x);
#elif HEADRACE_VECTOR_BYTES == 32
    if constexpr (kSingle) return _mm256_sqrt_ps(x);
    if constexpr (!kSingle) return _mm256_sqrt_pd(x);
#elif defined(__x86_64__)
    if constexpr (kSingle) return _mm_sqrt_ps(x);
    if constexpr (!kSingle) return _mm_sqrt_pd(x);
#else
    for (int i = 0; i < kLanes<T>; ++i)
      x[i] = kSingle ? __builtin_sqrtf(x[i]) : __builtin_sqrt(x[i]);
    return x;
#endif
  }

  static HEADRACE_INLINE V rint(V x) {
    return abs(x) < kWhole ? signed_like(abs(x) + kWhole - kWhole, x) : x;
  }

  static HEADRACE_INLINE V floor(V x) {
    const V nearest = rint(x);
    return nearest > x ? nearest - 1 : nearest;
  }

  // 2^n, for a whole n whose power is a normal number.
  static HEADRACE_INLINE V two_to(V n) {
    return bit_cast<V>(bits(n + (kRounder + kBias)) << kMantissa);
  }

  // x 2^n, which may overflow or underflow.
  static HEADRACE_INLINE V scaled(V x, V n) {
#if HEADRACE_VECTOR_BYTES == 64
    if constexpr (kSingle) return _mm512_maskz_scalef_ps(0xFFFF, x, n);
    if constexpr (!kSingle) return _mm512_maskz_scalef_pd(0xFF, x, n);
#else
    const V half = n * T{0.5} + kRounder - kRounder;
    return x * two_to(half) * two_to(n - half);
#endif
  }

  // The whole number nearest to x / ln 2.
  static HEADRACE_INLINE V octaves(V x) { return x * kLog2E + kRounder - kRounder; }

  // e^r - 1, for r within half of ln 2.
  static HEADRACE_INLINE V small_expm1(V r) {
    if constexpr (kSingle) {
      return r +
             r * r *
                 series(r, 0.499999994, 0.166665774, 0.0416669428, 0.00836313031, 0.00138938323);
    } else {
      return r + r * r *
                     series(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                            1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600,
                            1. / 6227020800);
    }
  }

  // Results below 1.5 times the smallest normal number are zero.
  static HEADRACE_INLINE V exp(V x) {
    x = max(all(kUnderflow), min(all(kOverflow), x));  // In this order, NaN passes.
    // The low bits of `shifted` are the exponent of 2^(n - 1), which cannot overflow as 2^n can.
    constexpr T kShift = kRounder + (kBias - 1);
    const V shifted = x * kLog2E + kShift, n = shifted - kShift;
    const V r = x - n * kLn2Head - n * kLn2Tail, half = bit_cast<V>(bits(shifted) << kMantissa);
    if constexpr (kSingle) {
      return half *
             series(r, 2., 2., 0.999999988, 0.333331548, 0.0833338856, 0.0167262606, 0.00277876646);
    } else {
      return half * (2 + 2 * small_expm1(r));
    }
  }

  static HEADRACE_INLINE V expm1(V x) {
    const V y = max(all(-40), min(all(kOverflow), x)), n = octaves(y);
    const V half = two_to(n - 1);  // 2^n itself may overflow where the result does not.
    const V rest = small_expm1(y - n * kLn2Head - n * kLn2Tail);
    return abs(x) < T{0x1p-60} ? x : 2 * (half * rest + (half - T{0.5}));
  }

  static HEADRACE_INLINE V tanh(V x) {
    if constexpr (kSingle) {
      // A ratio of polynomials, fitted up to where the result rounds to one.
      const V y = max(all(-9.1), min(all(9.1), x)), z = y * y;
      const V ratio = y * series(z, 1, 0.133774951, 0.00349128572, 2.05340166e-05, 1.3242758e-08) /
                      series(z, 1, 0.46710816, 0.0258608945, 0.000327841321, 7.73242107e-07);
      return max(all(-1), min(all(1), ratio));
    } else {
      const V y = 2 * min(all(20), abs(x)), n = octaves(y), power = two_to(n);
      const V grown = power * small_expm1(y - n * kLn2Head - n * kLn2Tail) + (power - 1);
      return signed_like(grown / (grown + 2), x);
    }
  }

  static HEADRACE_INLINE V sigmoid(V x) { return 1 / (1 + exp(-x)); }

  static HEADRACE_INLINE V log(V x) {
    // x = 2^e (1 + f), with 1 + f between the square roots of 1/2 and 2.
    const Bits root = bits(all(0.7071067811865476)), moved = bits(x) + (bits(all(1)) - root);
    const V e = bit_cast<V>((moved >> kMantissa) | bits(all(kWhole))) - (kWhole + kBias);
    const V f = bit_cast<V>((moved & ((Word{1} << kMantissa) - 1)) + root) - 1;
    // log(1 + f) = 2 atanh(s)
    const V s = f / (2 + f), z = s * s;
    const V odd = kSingle ? series(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9)
                          : series(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15,
                                   2. / 17, 2. / 19, 2. / 21);
    V result = e * kLn2Head + (f - (s * (f - z * odd) - e * kLn2Tail));
    result = x < kInfinity ? result : x;
    result = x < 0 ? all(kNan) : result;
    return x == 0 ? all(-kInfinity) : result;
  }

  static HEADRACE_INLINE V log1p(V x) {
    const V sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return sum == 1 ? x : log(sum) + (lost == lost ? lost : all(0));
  }

  // The rest serves float only.

  // erfc(a) = e^(-a^2) t P(t - 1/2) with t = 2 / (2 + a), for a from 0.
  static HEADRACE_INLINE V upper_tail(V a) {
    a = min(all(10.1), a);
    const V high = bit_cast<V>(bits(a) & ~Word{0xFFF});  // Its square is exact.
    const V head = -high * high, tail = (high - a) * (high + a), n = octaves(head + tail);
    const V t = 2 / (2 + a);
    const V factor =
        t * series(t - T{0.5}, 0.510791356, 0.687160942, 0.558943409, 0.145742458, -0.17203714,
                   -0.102936001, 0.0975561079, 0.0461833777, -0.0684530658, 0.0132312179);
    return scaled(factor + factor * small_expm1(head - n * kLn2Head + tail - n * kLn2Tail), n);
  }

  static HEADRACE_INLINE V erfc(V x) {
    const V tail = x == 0 ? all(1) : upper_tail(abs(x));
    return x < 0 ? 2 - tail : tail;
  }

  static HEADRACE_INLINE V erf(V x) {
    const V near = x * series(x * x, 1.12837917, -0.376126256, 0.112835822, -0.0268536911,
                              0.00518809889, -0.000800818931, 7.84725907e-05);
    return abs(x) < 1 ? near : signed_like(1 - upper_tail(abs(x)), x);
  }

  // The rest serves double only. Floats pass through it, which makes them accurate enough.

  static constexpr double kLargestAngle = 1e5;

  // sin(x + quarters pi / 2), for x within kLargestAngle.
  static HEADRACE_INLINE V sine(V x, Word quarters) {
    const V shifted = x * 0.6366197723675814 + kRounder, n = shifted - kRounder;
    const V r = x - n * 0x1.921fb544p0 - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2e037073p-69;
    const V z = r * r;
    const V odd = r * series(z, 1., -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                             1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000);
    const V even = series(z, 1., -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800,
                          1. / 479001600, -1. / 87178291200, 1. / 20922789888000);
    const Bits quadrant = bits(shifted) + quarters;
    const V result = bit_cast<V>(bits((quadrant & 1) != 0 ? even : odd) ^ ((quadrant & 2) << 62));
    return quarters == 0 ? (x == 0 ? x : result) : result;
  }

  // Accurate to a float's precision.
  static HEADRACE_INLINE V power(V x, V y) {
    V result = abs(x) == 1 ? (y == y ? all(1) : y) : exp(y * log(abs(x)));
    const V half = y * 0.5;
    const V if_whole = rint(half) == half ? result : signed_like(result, x);
    const V if_fraction = x < 0 ? (x == -kInfinity ? result : all(kNan)) : result;
    result = rint(y) == y ? if_whole : if_fraction;
    return y == 0 ? all(1) : (x == 1 ? x : result);
  }
};

}  // namespace headrace::HEADRACE_ISA

// The one-dimensional transforms of Winograd's algorithm F(M, 3), which gets M outputs of a
// three-tap filter from M + 2 products: y = output(filter(g) * input(d)).
#pragma once

#include "floats.h"

namespace headrace::HEADRACE_ISA::contraction {

// Each transform reads x[0], x[1]... and writes y[0], y[1]... The gradients are their transposes.
template <int M>
struct Winograd;

// Interpolates at 0, 1, -1 and infinity.
template <>
struct Winograd<2> {
  static constexpr float kGain[] = {1, 1};  // How much `output` magnifies errors, per result.

  static HEADRACE_INLINE void input(const Floats* x, Floats* y) {
    y[0] = x[0] - x[2], y[1] = x[1] + x[2], y[2] = x[2] - x[1], y[3] = x[3] - x[1];
  }
  static HEADRACE_INLINE void filter(const Floats* x, Floats* y) {
    const Floats even = x[0] + x[2];
    y[0] = x[0], y[1] = 0.5f * (even + x[1]), y[2] = 0.5f * (even - x[1]), y[3] = x[2];
  }
  static HEADRACE_INLINE void output(const Floats* x, Floats* y) {
    y[0] = x[0] + (x[1] + x[2]), y[1] = (x[1] - x[2]) + x[3];
  }
  static HEADRACE_INLINE void output_gradient(const Floats* x, Floats* y) {
    y[0] = x[0], y[1] = x[0] + x[1], y[2] = x[0] - x[1], y[3] = x[1];
  }
  static HEADRACE_INLINE void filter_gradient(const Floats* x, Floats* y) {
    const Floats even = 0.5f * (x[1] + x[2]);
    y[0] = x[0] + even, y[1] = 0.5f * (x[1] - x[2]), y[2] = even + x[3];
  }
};

// Interpolates at 0, a, -a, b, -b and infinity. Points whose product is near 1 round less than
// the textbook's 1 and 2, and all powers of these two are exact in float32.
template <>
struct Winograd<4> {
  static constexpr float a = 0.625f, b = 1.5f, aa = a * a, bb = b * b;
  static constexpr float by_0 = 1 / (aa * bb);
  static constexpr float by_a = 1 / (2 * aa * (aa - bb)), by_b = 1 / (2 * bb * (bb - aa));
  static constexpr float kGain[] = {1, 1, 1.25f, 1.75f};

  static HEADRACE_INLINE Floats plus(Floats x, float factor, Floats y) {
    return madd(splat(factor), y, x);
  }
  static HEADRACE_INLINE void input(const Floats* x, Floats* y) {
    const Floats even_a = plus(x[4], -bb, x[2]), odd_a = a * plus(x[3], -bb, x[1]);
    const Floats even_b = plus(x[4], -aa, x[2]), odd_b = b * plus(x[3], -aa, x[1]);
    y[0] = plus(plus(x[4], -(aa + bb), x[2]), aa * bb, x[0]);
    y[1] = even_a + odd_a, y[2] = even_a - odd_a, y[3] = even_b + odd_b, y[4] = even_b - odd_b;
    y[5] = plus(plus(x[5], -(aa + bb), x[3]), aa * bb, x[1]);
  }
  static HEADRACE_INLINE void filter(const Floats* x, Floats* y) {
    const Floats even_a = plus(x[0], aa, x[2]), even_b = plus(x[0], bb, x[2]);
    y[0] = by_0 * x[0], y[5] = x[2];
    y[1] = by_a * plus(even_a, a, x[1]), y[2] = by_a * plus(even_a, -a, x[1]);
    y[3] = by_b * plus(even_b, b, x[1]), y[4] = by_b * plus(even_b, -b, x[1]);
  }
  static HEADRACE_INLINE void output(const Floats* x, Floats* y) {
    const Floats even_a = x[1] + x[2], odd_a = x[1] - x[2];
    const Floats even_b = x[3] + x[4], odd_b = x[3] - x[4];
    y[0] = x[0] + (even_a + even_b);
    y[1] = plus(a * odd_a, b, odd_b);
    y[2] = plus(aa * even_a, bb, even_b);
    y[3] = plus(plus(x[5], a * aa, odd_a), b * bb, odd_b);
  }
  static HEADRACE_INLINE void output_gradient(const Floats* x, Floats* y) {
    const Floats even_a = plus(x[0], aa, x[2]), odd_a = a * plus(x[1], aa, x[3]);
    const Floats even_b = plus(x[0], bb, x[2]), odd_b = b * plus(x[1], bb, x[3]);
    y[0] = x[0], y[5] = x[3];
    y[1] = even_a + odd_a, y[2] = even_a - odd_a, y[3] = even_b + odd_b, y[4] = even_b - odd_b;
  }
  static HEADRACE_INLINE void filter_gradient(const Floats* x, Floats* y) {
    const Floats even_a = by_a * (x[1] + x[2]), odd_a = by_a * (x[1] - x[2]);
    const Floats even_b = by_b * (x[3] + x[4]), odd_b = by_b * (x[3] - x[4]);
    y[0] = plus(even_a + even_b, by_0, x[0]);
    y[1] = plus(a * odd_a, b, odd_b);
    y[2] = plus(plus(x[5], aa, even_a), bb, even_b);
  }
};

// Applies a transform of kIn values to kOut along both axes: read(y, x) gives the square's
// values, and write(y, values) takes each row of the result.
template <int kIn, int kOut, void (*kTransform)(const Floats*, Floats*), class Read, class Write>
HEADRACE_INLINE void transform_square(Read&& read, Write&& write) {
  Floats half[kIn][kOut], in[kIn], out[kOut];
#pragma GCC unroll 1
  for (int x = 0; x < kIn; ++x) {
    HEADRACE_UNROLL
    for (int y = 0; y < kIn; ++y) in[y] = read(y, x);
    kTransform(in, half[x]);
  }
#pragma GCC unroll 1
  for (int y = 0; y < kOut; ++y) {
    HEADRACE_UNROLL
    for (int x = 0; x < kIn; ++x) in[x] = half[x][y];
    kTransform(in, out);
    write(y, out);
  }
}

HEADRACE_INLINE Floats magnitude(Floats x) {
  return bit_cast<Floats>(bit_cast<Ints>(x) & 0x7fffffff);
}

// Like `transform_square` for the output, but a result within its own rounding error becomes zero.
// Where a window holds only zeros, terms cancel, and a ReLU would let the leftovers pass gradients.
template <int M, class Read, class Write>
HEADRACE_INLINE void transform_output(Read&& read, Write&& write) {
  constexpr int N = M + 2;
  constexpr float kNoise = 0x1p-20f;  // Of the largest term.
  // Along an axis, the first point reaches only the first result, and the last only the last.
  auto reach = [](const Floats* sizes, Floats* first_middle_last) HEADRACE_LAMBDA {
    Floats inner = sizes[1];
    HEADRACE_UNROLL
    for (int i = 2; i < N - 1; ++i) inner = max(inner, sizes[i]);
    first_middle_last[0] = max(inner, sizes[0]), first_middle_last[1] = inner;
    first_middle_last[2] = max(inner, sizes[N - 1]);
  };
  auto kind = [](int i) { return i == 0 ? 0 : i == M - 1 ? 2 : 1; };
  Floats half[N][M], largest[N][3], in[N], sizes[N], out[M], bounds[3];
#pragma GCC unroll 1
  for (int x = 0; x < N; ++x) {
    HEADRACE_UNROLL
    for (int y = 0; y < N; ++y) in[y] = read(y, x), sizes[y] = magnitude(in[y]);
    Winograd<M>::output(in, half[x]);
    reach(sizes, largest[x]);
  }
#pragma GCC unroll 1
  for (int y = 0; y < M; ++y) {
    HEADRACE_UNROLL
    for (int x = 0; x < N; ++x) in[x] = half[x][y], sizes[x] = largest[x][kind(y)];
    Winograd<M>::output(in, out);
    reach(sizes, bounds);
    HEADRACE_UNROLL
    for (int x = 0; x < M; ++x) {
      const Floats noise =
          bounds[kind(x)] * (kNoise * Winograd<M>::kGain[y] * Winograd<M>::kGain[x]);
      out[x] = magnitude(out[x]) < noise ? Floats{} : out[x];
    }
    write(y, out);
  }
}

}  // namespace headrace::HEADRACE_ISA::contraction

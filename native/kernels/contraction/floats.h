// Vectors of float32, and the epilogue that every contraction applies to them before storing.
#pragma once

#include "kernels/simd.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define HEADRACE_UNROLL _Pragma("GCC unroll 16")
#define HEADRACE_LAMBDA __attribute__((always_inline))

namespace headrace::HEADRACE_ISA::contraction {

using Floats = Vec<float>;
using Ints = Vec<int32_t>;
constexpr int kWidth = kLanes<float>;

constexpr int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }

// These move the first `count` lanes, or all of them if there are fewer.
HEADRACE_INLINE Floats get(const float* from, int64_t count = kWidth) {
  return count >= kWidth ? load(from) : load_partial(from, count);
}

HEADRACE_INLINE void put(float* to, Floats x, int64_t count = kWidth) {
  if (count >= kWidth) return store(to, x);
  if (kWidth == 16) return store_partial(to, x, count);
  float lanes[kWidth];
  store(lanes, x);
  const float* from = lanes;
  HEADRACE_UNROLL
  for (int piece = kWidth / 2; piece > 0; piece /= 2) {
    if (!(count & piece)) continue;
    __builtin_memcpy(to, from, piece * sizeof(float));
    to += piece, from += piece;
  }
}

// a * b + c. Left to itself, GCC keeps some chains of these from being fused.
HEADRACE_INLINE Floats madd(Floats a, Floats b, Floats c) {
#if HEADRACE_VECTOR_BYTES == 64 && !defined(__clang__)
  return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#elif HEADRACE_VECTOR_BYTES == 32 && !defined(__clang__)
  return __builtin_ia32_vfmaddps256(a, b, c);
#else
  return a * b + c;
#endif
}

// Both keep a NaN in `x`. Against a constant, GCC would compare and blend.
#if HEADRACE_VECTOR_BYTES == 32
HEADRACE_INLINE Floats at_least(Floats x, Floats low) { return __builtin_ia32_maxps256(low, x); }
HEADRACE_INLINE Floats at_most(Floats x, Floats high) { return __builtin_ia32_minps256(high, x); }
#else
HEADRACE_INLINE Floats at_least(Floats x, Floats low) { return max(low, x); }
HEADRACE_INLINE Floats at_most(Floats x, Floats high) { return min(high, x); }
#endif

// Calls f(first, count) over [0, size) a vector at a time. `count` is a constant but for the tail.
template <class F>
HEADRACE_INLINE void for_vectors(int64_t size, F&& f) {
  int64_t first = 0;
  for (; first + kWidth <= size; first += kWidth) f(first, kWidth);
  if (first < size) f(first, size - first);
}

template <class V, int... Lane>
HEADRACE_INLINE auto joined(V low, V high, std::integer_sequence<int, Lane...>) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(low, high, Lane...);
#else
  constexpr int half = sizeof...(Lane) / 2;
  return Vec<float, 2 * half>{(Lane < half ? low : high)[Lane % half]...};
#endif
}

// Four adjacent floats from each of several places that lie `stride` apart.
template <int Lanes>
HEADRACE_INLINE Vec<float, Lanes> load_fours(const float* from, int64_t stride) {
  if constexpr (Lanes == 4) {
    Vec<float, 4> four;
    __builtin_memcpy(&four, from, sizeof four);
    return four;
  } else {
    return joined(load_fours<Lanes / 2>(from, stride),
                  load_fours<Lanes / 2>(from + Lanes / 8 * stride, stride),
                  std::make_integer_sequence<int, Lanes>());
  }
}

// Within each four lanes, picks lanes A to D of eight: four of `a`, then four of `b`.
template <int A, int B, int C, int D, class V, int... Lane>
HEADRACE_INLINE V pick(V a, V b, std::integer_sequence<int, Lane...>) {
  constexpr int picks[] = {A, B, C, D}, width = sizeof...(Lane);
#define HEADRACE_PICKED (picks[Lane % 4] / 4 * width + Lane / 4 * 4 + picks[Lane % 4] % 4)
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, HEADRACE_PICKED...);
#else
  return __builtin_shuffle(a, b, Vec<int32_t, width>{HEADRACE_PICKED...});
#endif
#undef HEADRACE_PICKED
}

// x[i][lane] = from[i + lane * stride].
template <class V>
HEADRACE_INLINE void load_transposed(const float* from, int64_t stride, V (&x)[4]) {
  constexpr int width = sizeof(V) / sizeof(float);
  constexpr std::make_integer_sequence<int, width> lanes;
  HEADRACE_UNROLL
  for (int i = 0; i < 4; ++i) x[i] = load_fours<width>(from + i * stride, 4 * stride);
  const V low01 = pick<0, 4, 1, 5>(x[0], x[1], lanes);
  const V low23 = pick<0, 4, 1, 5>(x[2], x[3], lanes);
  const V high01 = pick<2, 6, 3, 7>(x[0], x[1], lanes);
  const V high23 = pick<2, 6, 3, 7>(x[2], x[3], lanes);
  x[0] = pick<0, 1, 4, 5>(low01, low23, lanes), x[1] = pick<2, 3, 6, 7>(low01, low23, lanes);
  x[2] = pick<0, 1, 4, 5>(high01, high23, lanes), x[3] = pick<2, 3, 6, 7>(high01, high23, lanes);
}

// Where vector `v` of V starts, if the last adds only `last` lanes: it overlaps the one before.
template <int V>
constexpr int64_t vector_start(int v, int64_t last) {
  return V > 1 && v == V - 1 ? (v - 1) * kWidth + last : v * kWidth;
}

enum Activation : int64_t { kNone, kRelu, kRelu6, kLeakyRelu, kPRelu };

// result = activation(sum * scale[channel] + bias[channel] + residual[index]). Null parts are
// skipped.
struct Epilogue {
  static constexpr int kParams = 5;

  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  const float* slope = nullptr;  // For kPRelu: one alpha per channel.
  Activation activation = kNone;
  float alpha = 0;

  Epilogue() = default;

  // Takes its operands from `buffers`, and leaves that pointing at the buffer after them.
  Epilogue(const int64_t* params, void* const*& buffers) {
    if (params[0]) scale = static_cast<const float*>(*buffers++);
    if (params[1]) bias = static_cast<const float*>(*buffers++);
    if (params[2]) residual = static_cast<const float*>(*buffers++);
    activation = static_cast<Activation>(params[3]);
    if (activation == kPRelu) slope = static_cast<const float*>(*buffers++);
    const auto bits = static_cast<uint32_t>(params[4]);
    __builtin_memcpy(&alpha, &bits, sizeof alpha);
  }

  // Finishes R rows of V vectors, of which the last adds `last` lanes, and stores row r at
  // out + at[r]. NaN passes through every activation.
  template <int R, int V>
  HEADRACE_INLINE void finish(Floats (&x)[R][V], float* out, const int64_t* at, int64_t channel,
                              int64_t last = kWidth) const {
#define HEADRACE_EACH(...)                                                   \
  HEADRACE_UNROLL for (int r = 0; r < R; ++r) {                              \
    HEADRACE_UNROLL for (int v = 0; v < V; ++v) {                            \
      [[maybe_unused]] const int64_t i = channel + vector_start<V>(v, last); \
      [[maybe_unused]] const int64_t n = V > 1 ? kWidth : last;              \
      Floats& y = x[r][v];                                                   \
      __VA_ARGS__;                                                           \
    }                                                                        \
  }
    if (scale) {
      HEADRACE_EACH(y = madd(y, get(scale + i, n), bias ? get(bias + i, n) : Floats{}));
    } else if (bias) {
      HEADRACE_EACH(y += get(bias + i, n));
    }
    if (residual) HEADRACE_EACH(y += get(residual + at[r] + i, n));
    if (activation >= kLeakyRelu) {
      HEADRACE_EACH(y = y > 0 ? y : y * (slope ? get(slope + i, n) : splat(alpha)));
    } else if (activation != kNone) {
      HEADRACE_EACH(y = at_least(y, Floats{}));
      if (activation == kRelu6) HEADRACE_EACH(y = at_most(y, splat(6.0f)));
    }
    HEADRACE_EACH(put(out + at[r] + i, y, n));
#undef HEADRACE_EACH
  }

  HEADRACE_INLINE void finish(Floats x, float* out, int64_t at, int64_t channel, int64_t n) const {
    Floats one[1][1] = {{x}};
    finish(one, out, &at, channel, n);
  }
};

}  // namespace headrace::HEADRACE_ISA::contraction

// The innermost loops of a product: tiles of sums that stay in registers.
#include "product.h"

namespace headrace::HEADRACE_ISA::contraction {
namespace {

// R rows by V vectors, from `column` on. Unless kWhole, the last vector adds only `last` columns.
template <int R, int V, bool kWhole, bool kPacks = false>
HEADRACE_INLINE void tile(const Strip& s, int64_t column, int64_t last) {
  const int64_t panel_stride = s.panel_stride, ahead_step = s.ahead_step;
  const int64_t b_step = kPacks ? s.unpacked_step : s.b_step;
  const int64_t panel = static_cast<uint64_t>(column) / kPanel, start = panel * panel_stride;
  const float* b = kPacks ? s.unpacked + column : s.b + start;
  float* packed = const_cast<float*>(s.b) + start;
  const char* ahead = reinterpret_cast<const char*>(s.ahead + panel * s.ahead_stride);
  // Packed panels are padded with zeros. Those that lie in place end with the matrix.
  const int64_t lanes = V == 1 && panel_stride == kPanel ? last : kWidth;
  const float* a[R];
  Floats sums[R][V];
  HEADRACE_UNROLL
  for (int r = 0; r < R; ++r) {
    a[r] = s.a[r];
    __builtin_prefetch(s.c + s.c_rows[r] + column + V * kWidth - 1, 1);
    HEADRACE_UNROLL
    for (int v = 0; v < V; ++v) sums[r][v] = Floats{};
  }
  auto step = [&](int64_t at) HEADRACE_LAMBDA {
    Floats right[V];
    HEADRACE_UNROLL
    for (int v = 0; v < V; ++v) {
      right[v] = kWhole ? get(b + v / kPanelVectors * panel_stride + v % kPanelVectors * kWidth)
                        : get(b + vector_start<V>(v, last), lanes);
    }
    if constexpr (kPacks) {
      HEADRACE_UNROLL
      for (int v = 0; v < V; ++v, packed += kWidth) put(packed, right[v]);
    }
    b += b_step;
    HEADRACE_UNROLL
    for (int r = 0; r < R; ++r) {
      const Floats left = splat(a[r][at]);
      HEADRACE_UNROLL
      for (int v = 0; v < V; ++v) sums[r][v] = madd(left, right[v], sums[r][v]);
      // Loads that a compiler moved ahead of this point would push sums out of the registers.
      asm volatile("" ::: "memory");
    }
  };
  const int64_t* steps = s.a_steps;
  for (const int64_t* end = steps + (s.depth & ~1); steps != end; steps += 2) {
    if (!kPacks) __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
    step(steps[0]);
    step(steps[1]);
  }
  if (s.depth & 1) step(steps[0]);

  if (s.accumulate) {
    HEADRACE_UNROLL
    for (int r = 0; r < R; ++r) {
      const float* before = s.c + s.c_rows[r] + column;
      HEADRACE_UNROLL
      for (int v = 0; v < V; ++v)
        sums[r][v] += get(before + vector_start<V>(v, last), V > 1 ? kWidth : last);
    }
  }
  if (V > 1 || last == kWidth)
    return s.epilogue.finish(sums, s.c, s.c_rows, column, V > 1 ? last : kWidth);
  s.epilogue.finish(sums, s.c, s.c_rows, column, last);
}

// The columns after the last whole panel.
template <int R, int V>
__attribute__((noinline)) void edge(const Strip& s, int64_t column) {
  const int64_t last = s.columns - column - (V - 1) * kWidth;
  if constexpr (V > 1) {
    if (last <= 0) return edge<R, V - 1>(s, column);
  }
  tile<R, V, false>(s, column, last);
}

template <int R>
__attribute__((noinline)) void strip(const Strip& s) {
  int64_t column = 0;
  // Few rows take several panels at once: hiding the latency of a multiply-add takes eight sums.
  if constexpr (R * kPanelVectors <= 4) {
    constexpr int kWide = 8 / R;
    for (; column + kWide * kWidth <= s.columns; column += kWide * kWidth) {
      tile<R, kWide, true>(s, column, kWidth);
    }
  }
  for (; column + kPanel <= s.columns; column += kPanel) {
    tile<R, kPanelVectors, true>(s, column, kWidth);
  }
  if (column < s.columns) edge<R, kPanelVectors>(s, column);
}

template <int N>
HEADRACE_INLINE void dots(const float* a, const float* b, int64_t stride, int64_t depth, float* c) {
  Floats even[N] = {}, odd[N] = {};
  auto step = [&](Floats(&sums)[N], int64_t k, int64_t count) HEADRACE_LAMBDA {
    const Floats left = get(a + k, count);
    HEADRACE_UNROLL
    for (int j = 0; j < N; ++j) sums[j] = madd(left, get(b + j * stride + k, count), sums[j]);
  };
  int64_t k = 0;
  for (; k + 2 * kWidth <= depth; k += 2 * kWidth) {
    step(even, k, kWidth);
    step(odd, k + kWidth, kWidth);
  }
  for (; k < depth; k += kWidth) step(even, k, depth - k);
  HEADRACE_UNROLL
  for (int j = 0; j < N; ++j) c[j] = sum_lanes<float>(even[j] + odd[j]);
}

}  // namespace

void multiply_strip_and_pack(const Strip& s) {
  int64_t column = 0;
  for (; column + kPanel <= s.columns; column += kPanel) {
    tile<kTileRows, kPanelVectors, true, true>(s, column, kWidth);
  }
  if (column < s.columns) edge<kTileRows, kPanelVectors>(s, column);
}

void multiply_strip(const Strip& s, int64_t rows) {
  static_assert(kTileRows == 6);
  switch (rows) {
    case 1:
      return strip<1>(s);
    case 2:
      return strip<2>(s);
    case 3:
      return strip<3>(s);
    case 4:
      return strip<4>(s);
    case 5:
      return strip<5>(s);
    default:
      return strip<6>(s);
  }
}

void dot_products(const float* a, const float* b, int64_t stride, int64_t depth, int64_t count,
                  float* c) {
  int64_t j = 0;
  for (; j + 4 <= count; j += 4) dots<4>(a, b + j * stride, stride, depth, c + j);
  for (; j < count; ++j) dots<1>(a, b + j * stride, stride, depth, c + j);
}

}  // namespace headrace::HEADRACE_ISA::contraction

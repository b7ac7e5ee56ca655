// Copies blocks of a product's operands into the order in which its tiles read them.
#include "product.h"

namespace headrace::HEADRACE_ISA::contraction {
namespace {

// Steps that are copied together while as many are prefetched. Rows that lie a power of two apart
// share a cache set, which holds eight.
constexpr int64_t kRun = 4;

HEADRACE_INLINE void transpose_four(const float* from, int64_t stride, float* to) {
  Vec<float, 4> x[4];
  load_transposed(from, stride, x);
  HEADRACE_UNROLL
  for (int i = 0; i < 4; ++i) __builtin_memcpy(to + i * kPanel, &x[i], sizeof x[i]);
}

bool adjacent(const int64_t* offsets, int count) {
  for (int i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

void pack_adjacent_columns(const float* b, const int64_t* steps, int64_t depth, int64_t columns,
                           float* to, int64_t panel_stride) {
  for (int64_t first = 0; first < depth; first += kRun) {
    const int64_t end = lesser(depth, first + kRun);
    float* panel = to;
    int64_t j = 0;
    for (; j + kPanel <= columns; j += kPanel, panel += panel_stride) {
      for (int64_t k = first; k < end; ++k) {
        const float* from = b + steps[k] + j;
        __builtin_prefetch(b + steps[lesser(k + kRun, depth - 1)] + j);
        HEADRACE_UNROLL
        for (int i = 0; i < kPanel; i += kWidth) put(panel + k * kPanel + i, get(from + i));
      }
    }
    for (int64_t i = 0; j + i < columns; i += kWidth) {
      for (int64_t k = first; k < end; ++k) {
        put(panel + k * kPanel + i, get(b + steps[k] + j + i, columns - j - i));
      }
    }
  }
}

void pack_strided_panel(const float* b, const int64_t* steps, int64_t depth, int64_t stride,
                        int64_t columns, float* to) {
  if (columns % kWidth) {
    for (int64_t k = 0; k < depth; ++k) put(to + k * kPanel + columns / kWidth * kWidth, Floats{});
  }
  // Sixteen steps are a cache line of each column, which is used up before it can be evicted.
  for (int64_t k = 0, run; k < depth; k += run) {
    auto has_run = [&](int size) { return k + size <= depth && adjacent(steps + k, size); };
    run = has_run(16) ? 16 : has_run(4) ? 4 : 1;
    const float* from = b + steps[k];
    int64_t j = 0;
    for (; run > 1 && j + 4 <= columns; j += 4) {
      for (int64_t i = 0; i < run; i += 4) {
        transpose_four(from + j * stride + i, stride, to + (k + i) * kPanel + j);
      }
    }
    for (; j < columns; ++j) {
      for (int64_t i = 0; i < run; ++i) to[(k + i) * kPanel + j] = from[j * stride + i];
    }
  }
}

}  // namespace

void pack_columns(const float* b, const int64_t* steps, int64_t depth, int64_t stride,
                  int64_t columns, float* to, int64_t panel_stride) {
  if (stride == 1) return pack_adjacent_columns(b, steps, depth, columns, to, panel_stride);
  for (int64_t j = 0; j < columns; j += kPanel, to += panel_stride) {
    pack_strided_panel(b + j * stride, steps, depth, stride, lesser(kPanel, columns - j), to);
  }
}

void pack_rows(const float* a, const int64_t* rows, int64_t count, const int64_t* steps,
               int64_t depth, float* to, int64_t strip_stride) {
  const float* sources[kRowBlock / kTileRows];
  float* targets[kRowBlock / kTileRows];
  int64_t whole = 0;  // Strips of adjacent rows.
  for (int64_t i = 0; i < count; i += kTileRows, to += strip_stride) {
    const int64_t height = lesser(kTileRows, count - i);
    if (height == kTileRows && adjacent(rows + i, kTileRows)) {
      sources[whole] = a + rows[i], targets[whole++] = to;
      continue;
    }
    for (int64_t r = 0; r < height; ++r) {
      const float* row = a + rows[i + r];
      for (int64_t k = 0; k < depth; ++k) to[k * kTileRows + r] = row[steps[k]];
    }
  }
  for (int64_t k = 0; k < depth; k += kRun) {
    int64_t now[kRun], later[kRun];
    for (int64_t r = 0; r < kRun; ++r) {
      now[r] = steps[lesser(k + r, depth - 1)], later[r] = steps[lesser(k + r + kRun, depth - 1)];
    }
    for (int64_t i = 0; i < whole; ++i) {
      const float* from = sources[i];
      float* into = targets[i] + k * kTileRows;
      HEADRACE_UNROLL
      for (int64_t r = 0; r < kRun; ++r) {
        if (i % 2 == 0) __builtin_prefetch(from + later[r]);
        __builtin_memcpy(into + r * kTileRows, from + now[r], kTileRows * sizeof(float));
      }
    }
  }
}

}  // namespace headrace::HEADRACE_ISA::contraction

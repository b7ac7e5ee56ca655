// Matrix products of float64 and integers, which keep the loops of simulations native.
#include "../kernel.h"
#include "../pool.h"
#include "elementwise/loops.h"

namespace headrace::HEADRACE_ISA {
namespace {

// N vectors of one row of c. Only a lone vector may have fewer `lanes` than a whole one.
template <class T, int N>
HEADRACE_INLINE void multiply_row(const T* a, const T* b, T* c, int64_t depth, int64_t columns,
                                  int64_t lanes = kLanes<T>) {
  Vec<T> sums[N] = {};
  for (int64_t k = 0; k < depth; ++k, b += columns) {
#pragma GCC unroll 8
    for (int v = 0; v < N; ++v) {
      sums[v] += a[k] * (lanes == kLanes<T> ? load(b + v * kLanes<T>) : load_partial(b, lanes));
    }
  }
  if (lanes < kLanes<T>) return store_partial(c, sums[0], lanes);
#pragma GCC unroll 8
  for (int v = 0; v < N; ++v) store(c + v * kLanes<T>, sums[v]);
}

template <class T>
T dot(const T* a, const T* b, int64_t depth) {
  Vec<T> sums = {};
  int64_t k = 0;
  for (; k + kLanes<T> <= depth; k += kLanes<T>) sums += load(a + k) * load(b + k);
  return sum_lanes<T>(sums + load_partial(a + k, depth - k) * load_partial(b + k, depth - k));
}

template <class T>
int multiply(const int64_t* params, void* const* buffers) {
  constexpr int64_t kWidth = kLanes<T>;
  const int64_t rows = params[2], all_rows = params[1] * rows;
  const int64_t depth = params[3], columns = params[4];
  const int64_t per_task = ceil_div(1 << 17, depth * columns);
  parallel_for(ceil_div(all_rows, per_task), [&](int64_t task) {
    for (int64_t i = task * per_task; i < min(all_rows, (task + 1) * per_task); ++i) {
      const T* a = static_cast<const T*>(buffers[0]) + i * depth;
      const T* b = static_cast<const T*>(buffers[1]) + i / rows * depth * columns;
      T* c = static_cast<T*>(buffers[2]) + i * columns;
      if (columns == 1) {
        *c = dot(a, b, depth);
        continue;
      }
      int64_t j = 0;
      for (; j + 8 * kWidth <= columns; j += 8 * kWidth) {
        multiply_row<T, 8>(a, b + j, c + j, depth, columns);
      }
      for (; j + 2 * kWidth <= columns; j += 2 * kWidth) {
        multiply_row<T, 2>(a, b + j, c + j, depth, columns);
      }
      for (; j < columns; j += kWidth) {
        multiply_row<T, 1>(a, b + j, c + j, depth, columns, min(kWidth, columns - j));
      }
    }
  });
  return 0;
}

}  // namespace

// [batch, rows, depth] times [batch, depth, columns]. Parameters: the type, then those four sizes.
HEADRACE_KERNEL(multiply_plainly) {
  if (params[0] == kFloat64) return multiply<double>(params, buffers);
  return (params[0] == kInt32 ? multiply<uint32_t> : multiply<uint64_t>)(params, buffers);
}

}  // namespace headrace::HEADRACE_ISA

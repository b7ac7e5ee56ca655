// Running sums, and the rank of a target among its row.
#include "../kernel.h"
#include "../pool.h"
#include "elementwise/loops.h"
#include "runs.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int64_t kColumns = 64;  // How many running sums one task keeps.

template <class T, class Sum>
int add_along(const int64_t* params, void* const* buffers) {
  const int64_t length = params[2], inner = params[3], blocks = ceil_div(inner, kColumns);
  const bool exclusive = params[4], reverse = params[5];
  const int64_t strips = params[1] * blocks;
  const int64_t per_task = ceil_div(1 << 15, length * min(inner, kColumns));
  parallel_for(ceil_div(strips, per_task), [&](int64_t task) {
    for (int64_t strip = task * per_task; strip < min(strips, (task + 1) * per_task); ++strip) {
      const int64_t first = strip % blocks * kColumns, width = min(kColumns, inner - first);
      int64_t at = (strip / blocks * length + (reverse ? length - 1 : 0)) * inner + first;
      const T* in = static_cast<const T*>(buffers[0]);
      T* out = static_cast<T*>(buffers[1]);
      Sum sums[kColumns];
      for (int64_t j = 0; j < width; ++j) {
        sums[j] = in[at + j];
        out[at + j] = exclusive ? 0 : sums[j];
      }
      for (int64_t i = 1; i < length; ++i) {
        at += reverse ? -inner : inner;
        for (int64_t j = 0; j < width; ++j) {
          const Sum before = sums[j];
          sums[j] += in[at + j];
          out[at + j] = exclusive ? before : sums[j];
        }
      }
    }
  });
  return 0;
}

}  // namespace

// Along the middle axis of [outer, length, inner], none of which is empty.
// Parameters: the type, outer, length, inner, exclusive, reverse, whether to add in float64.
HEADRACE_KERNEL(running_sum) {
  if (params[0] == kFloat64) return add_along<double, double>(params, buffers);
  if (params[0] == kFloat32) {
    return (params[6] ? add_along<float, double> : add_along<float, float>)(params, buffers);
  }
  if (params[0] == kInt32) return add_along<uint32_t, uint32_t>(params, buffers);
  return add_along<uint64_t, uint64_t>(params, buffers);
}

// Whether fewer than k scores of a row exceed its target's. Never, if one is not finite.
// Reads: the scores, the targets, k. Parameters: the size of an index, rows, classes.
HEADRACE_KERNEL(in_top_k) {
  const int64_t classes = params[2], k = read_index(buffers[2], 0, params[0]);
  const float* scores = static_cast<const float*>(buffers[0]);
  bool* out = static_cast<bool*>(buffers[3]);
  for (int64_t row = 0; row < params[1]; ++row, scores += classes) {
    const int64_t target = read_index(buffers[1], row, params[0]);
    const bool is_class = target >= 0 && target < classes;
    int64_t better = 0, finite = 0;
    for (int64_t i = 0; is_class && i < classes; ++i) {
      better += scores[i] > scores[target];
      finite += scores[i] - scores[i] == 0;
    }
    out[row] = is_class && finite == classes && better < k;
  }
  return 0;
}

}  // namespace headrace::HEADRACE_ISA

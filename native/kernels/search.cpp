// Binary searches in sorted rows.
#include "../kernel.h"
#include "../pool.h"
#include "elementwise/loops.h"

namespace headrace::HEADRACE_ISA {
namespace {

// NaN sorts last.
template <class T>
HEADRACE_INLINE bool precedes(T a, T b) {
  return (a < b) | ((b != b) & (a == a));
}

template <class T>
int search(const int64_t* params, void* const* buffers) {
  constexpr int64_t kPerTask = 4096;
  const bool is_upper = params[1], is_wide = params[2] == 8;
  const int64_t length = params[4], count = params[5], total = params[3] * count;
  parallel_for(ceil_div(total, kPerTask), [&](int64_t task) {
    for (int64_t i = task * kPerTask; i < min(total, (task + 1) * kPerTask); ++i) {
      const T* row = static_cast<const T*>(buffers[0]) + i / count * length;
      const T value = static_cast<const T*>(buffers[1])[i];
      const auto is_passed = [&](T x) -> int64_t {
        return is_upper ? !precedes(value, x) : precedes(x, value);
      };
      int64_t at = 0;
      for (int64_t left = length; left > 1; left -= left / 2) {
        at += left / 2 * is_passed(row[at + left / 2 - 1]);  // A branch would be mispredicted.
      }
      at += is_passed(row[at]);
      if (is_wide) {
        static_cast<int64_t*>(buffers[2])[i] = at;
      } else {
        static_cast<int32_t*>(buffers[2])[i] = at;
      }
    }
  });
  return 0;
}

}  // namespace

// Reads: [rows, length] sorted, and [rows, count] values. Parameters: the type, whether a value
// goes after its equals, the bytes of a result, rows, length, count.
HEADRACE_KERNEL(search_sorted) {
  if (params[0] == kFloat32) return search<float>(params, buffers);
  if (params[0] == kFloat64) return search<double>(params, buffers);
  return (params[0] == kInt32 ? search<int32_t> : search<int64_t>)(params, buffers);
}

}  // namespace headrace::HEADRACE_ISA

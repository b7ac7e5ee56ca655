// Sums over neighbouring channels, for local response normalization.
#include "../kernel.h"
#include "../pool.h"
#include "simd.h"

namespace headrace::HEADRACE_ISA {

// Parameters: rows, channels, and how many neighbours count on each side.
HEADRACE_KERNEL(sum_neighbours) {
  const int64_t rows = params[0], channels = params[1], radius = min(params[2], channels - 1);
  const int64_t per_task = ceil_div(1 << 15, channels);
  const int64_t length = round_up(channels, kLanes<float>) + 2 * radius;
  parallel_for(ceil_div(rows, per_task), [&](int64_t task) {
    float* padded = static_cast<float*>(scratch(0, length * sizeof(float)));
    __builtin_memset(padded, 0, length * sizeof(float));
    for (int64_t row = task * per_task; row < min(rows, (task + 1) * per_task); ++row) {
      const float* from = static_cast<const float*>(buffers[0]) + row * channels;
      float* to = static_cast<float*>(buffers[1]) + row * channels;
      __builtin_memcpy(padded + radius, from, channels * sizeof(float));
      for (int64_t j = 0; j < channels; j += kLanes<float>) {
        Vec<float> sum = load(padded + j);
        for (int64_t k = 1; k <= 2 * radius; ++k) sum += load(padded + j + k);
        const int64_t left = channels - j;
        left >= kLanes<float> ? store(to + j, sum) : store_partial(to + j, sum, left);
      }
    }
  });
  return 0;
}

}  // namespace headrace::HEADRACE_ISA

// Keeping a band of diagonals, as the causal mask of an attention layer does.
#include "../kernel.h"
#include "../pool.h"
#include "runs.h"

namespace headrace::HEADRACE_ISA {

// Parameters: the bytes of an element, the rows of all matrices, the rows and the columns of one,
// and how many diagonals to keep below and above the main one. A negative number keeps all.
HEADRACE_KERNEL(keep_band) {
  const int64_t size = params[0], all_rows = params[1], rows = params[2], columns = params[3];
  const int64_t below = params[4] < 0 ? rows : params[4];
  const int64_t above = params[5] < 0 ? columns : params[5];
  const int64_t bytes = columns * size, per_task = ceil_div(128 << 10, bytes);
  parallel_for(ceil_div(all_rows, per_task), [&](int64_t task) {
    for (int64_t i = task * per_task; i < min(all_rows, (task + 1) * per_task); ++i) {
      const int64_t end = min(i % rows + above + 1, columns) * size;
      const int64_t begin = min(max<int64_t>(i % rows - below, 0) * size, end);
      char* to = static_cast<char*>(buffers[1]) + i * bytes;
      fill_bytes(to, 0, begin);
      copy_bytes(to + begin, static_cast<const char*>(buffers[0]) + i * bytes + begin, end - begin);
      fill_bytes(to + end, 0, bytes - end);
    }
  });
  return 0;
}

}  // namespace headrace::HEADRACE_ISA

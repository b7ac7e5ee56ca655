// Reading and summing rows by index.
#include "../kernel.h"
#include "../pool.h"
#include "reduce.h"
#include "runs.h"

namespace headrace::HEADRACE_ISA {

// From [outer, limit, row] to [outer, count, row]. Reads: the rows, the indices.
HEADRACE_KERNEL(gather_rows) {
  const int64_t index_size = params[0], outer = params[1], limit = params[2], count = params[3];
  const int64_t row_bytes = params[4], rows = outer * count;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = read_index(buffers[1], i, index_size);
    if (index < 0 || index >= limit) return 1;
  }
  const int64_t per_task = ceil_div(128 << 10, max<int64_t>(row_bytes, 16));
  parallel_for(ceil_div(rows, per_task), [&](int64_t task) {
    const int64_t first = task * per_task, end = min(rows, first + per_task);
    const char* table = static_cast<const char*>(buffers[0]) + first / count * limit * row_bytes;
    char* out = static_cast<char*>(buffers[2]);
    for (int64_t row = first, i = first % count; row < end; ++row) {
      const char* from = table + read_index(buffers[1], i, index_size) * row_bytes;
      copy_bytes(out + row * row_bytes, from, row_bytes);
      if (++i == count) i = 0, table += limit * row_bytes;
    }
  });
  return 0;
}

// From [count, width] to [segments, width]. Rows with a negative id are left out.
HEADRACE_KERNEL(sum_segments) {
  const Reducer& sum = kReducers.of[kSum * kTypes + params[0]];
  const int64_t size = params[1], id_size = params[2], count = params[3], width = params[4];
  const int64_t segments = params[5], row_bytes = width * size;
  for (int64_t i = 0; i < count; ++i) {
    if (read_index(buffers[1], i, id_size) >= segments) return 1;
  }
  // Each task owns some segments, so that every sum keeps the order of its rows.
  const int64_t worthwhile = width < 16 ? 1 : (count + segments) * width / (1 << 16);
  const int64_t per_task = ceil_div(segments, max<int64_t>(1, min<int64_t>(worthwhile, thread_count())));
  parallel_for(ceil_div(segments, per_task), [&](int64_t task) {
    const int64_t first = task * per_task, end = min(segments, first + per_task);
    const char* in = static_cast<const char*>(buffers[0]);
    char* out = static_cast<char*>(buffers[2]);
    __builtin_memset(out + first * row_bytes, 0, (end - first) * row_bytes);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t id = read_index(buffers[1], i, id_size);
      if (id < first || id >= end) continue;
      sum.down(out + id * row_bytes, in + i * row_bytes, 1, width, width, false);
    }
  });
  return 0;
}

}  // namespace headrace::HEADRACE_ISA

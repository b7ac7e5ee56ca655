// Reading and summing rows by index.
#include "../kernel.h"
#include "../pool.h"
#include "elementwise/loops.h"
#include "runs.h"

namespace headrace::HEADRACE_ISA {
namespace {

// `Bytes` is the size of a row, or 0 if only the parameters know it.
template <class Index, int Bytes>
int gather(const int64_t* params, void* const* buffers) {
  const int64_t outer = params[1], limit = params[2], count = params[3], rows = outer * count;
  const int64_t given_bytes = params[4],
                per_task = ceil_div(128 << 10, max<int64_t>(given_bytes, 16));
  int failed = 0;
  parallel_for(ceil_div(rows, per_task), [&](int64_t task) {
    const int64_t first = task * per_task, end = min(rows, first + per_task);
    const int64_t bytes = Bytes ? Bytes : given_bytes, height = limit, length = count;
    const char* table = static_cast<const char*>(buffers[0]) + first / length * height * bytes;
    const int64_t sharing = params[5];
    int64_t turn = first / length % sharing;
    const Index* indices = static_cast<const Index*>(buffers[1]);
    indices += first / length / sharing * length;
    char* out = static_cast<char*>(buffers[2]);
    for (int64_t row = first, i = first % length; row < end; ++row) {
      const int64_t index = indices[i];
      if (index < 0 || index >= height) return __atomic_store_n(&failed, 1, __ATOMIC_RELAXED);
      copy_bytes(out + row * bytes, table + index * bytes, bytes);
      if (++i < length) continue;
      i = 0, table += height * bytes;
      if (++turn == sharing) turn = 0, indices += length;
    }
  });
  return failed;
}

template <class Index>
int gather(const int64_t* params, void* const* buffers) {
  const int64_t bytes = params[4];
  return (bytes == 4   ? gather<Index, 4>
          : bytes == 8 ? gather<Index, 8>
                       : gather<Index, 0>)(params, buffers);
}

template <class T>
int add_segments(const int64_t* params, void* const* buffers) {
  const int64_t id_size = params[1], count = params[2], width = params[3], segments = params[4];
  // Each task owns some segments, so that every sum keeps the order of its rows.
  const int64_t worthwhile = width < 16 ? 1 : (count + segments) * width / (1 << 16);
  const int64_t tasks = max<int64_t>(1, min<int64_t>(worthwhile, thread_count()));
  const int64_t per_task = ceil_div(segments, tasks);
  int failed = 0;
  parallel_for(ceil_div(segments, per_task), [&](int64_t task) {
    const int64_t first = task * per_task, end = min(segments, first + per_task);
    const T* in = static_cast<const T*>(buffers[0]);
    T* out = static_cast<T*>(buffers[2]);
    __builtin_memset(out + first * width, 0, (end - first) * width * sizeof(T));
    for (int64_t i = 0; i < count; ++i, in += width) {
      const int64_t id = read_index(buffers[1], i, id_size);
      if (id >= segments) return __atomic_store_n(&failed, 1, __ATOMIC_RELAXED);
      if (id < first || id >= end) continue;
      T* sum = out + id * width;
      if (width == 1) {
        *sum += *in;
        continue;
      }
      int64_t j = 0;
      for (; j + kLanes<T> <= width; j += kLanes<T>) store(sum + j, load(sum + j) + load(in + j));
      for (; j < width; ++j) sum[j] += in[j];
    }
  });
  return failed;
}

}  // namespace

// From [outer, limit, row] to [outer, count, row]. Reads: the rows, the indices.
// Parameters: the size of an index, outer, limit, count, the bytes of a row, and how many tables in
// a row share their `count` indices.
HEADRACE_KERNEL(gather_rows) {
  return params[0] == 4 ? gather<int32_t>(params, buffers) : gather<int64_t>(params, buffers);
}

// Reverses the first steps of each sequence. Reads: the sequences, their lengths. Parameters: the
// size of a length, sequences, steps, and the bytes of a step, between sequences and between steps.
HEADRACE_KERNEL(reverse_sequences) {
  const int64_t count = params[1], steps = params[2], bytes = params[3], stride = params[5];
  const int64_t per_task = ceil_div(128 << 10, steps * bytes);
  int failed = 0;
  parallel_for(ceil_div(count, per_task), [&](int64_t task) {
    for (int64_t i = task * per_task; i < min(count, (task + 1) * per_task); ++i) {
      const int64_t length = read_index(buffers[1], i, params[0]);
      if (length < 0 || length > steps) return __atomic_store_n(&failed, 1, __ATOMIC_RELAXED);
      const char* from = static_cast<const char*>(buffers[0]) + i * params[4];
      char* to = static_cast<char*>(buffers[2]) + i * params[4];
      for (int64_t step = 0; step < steps; ++step) {
        const int64_t source = step < length ? length - 1 - step : step;
        copy_bytes(to + step * stride, from + source * stride, bytes);
      }
    }
  });
  return failed;
}

// From [count, width] to [segments, width]. Rows with a negative id are left out.
// Parameters: the type, the size of an id, count, width, segments.
HEADRACE_KERNEL(sum_segments) {
  if (params[0] == kFloat32) return add_segments<float>(params, buffers);
  if (params[0] == kFloat64) return add_segments<double>(params, buffers);
  return (params[0] == kInt32 ? add_segments<uint32_t> : add_segments<uint64_t>)(params, buffers);
}

}  // namespace headrace::HEADRACE_ISA

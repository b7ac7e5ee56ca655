// Writing rows by index, and the work on indices that comes before it.
#include <type_traits>

#include "../kernel.h"
#include "../pool.h"
#include "elementwise/loops.h"
#include "runs.h"

namespace headrace::HEADRACE_ISA {
namespace {

// The order of these lists is shared with `lowerings/scatter.py`.
enum Merge { kReplace, kPlus, kMinus, kTimes, kQuotient, kLesser, kGreater };
enum Skipped { kNone, kNegative, kOutside };

struct Scatter {
  int64_t merge, type, size;  // `size` is the bytes of an element.
  int64_t height, width, count;
  int64_t fills, repeats;  // Whether the table, and the updates, are given as one element.
};

constexpr int64_t kTaskBytes = 128 << 10;
constexpr int64_t kLookAhead = 8;  // Rows of a large table are rarely in a cache.

// For scalars and vectors.
template <Merge kMerge, class V>
HEADRACE_INLINE V merged(V a, V b) {
  if constexpr (kMerge == kPlus) return a + b;
  if constexpr (kMerge == kMinus) return a - b;
  if constexpr (kMerge == kTimes) return a * b;
  if constexpr (kMerge == kLesser) return ((a < b) | (a != a)) ? a : b;
  if constexpr (kMerge == kGreater) return ((a > b) | (a != a)) ? a : b;
  if constexpr (kMerge == kQuotient && std::is_integral_v<V>) {
    // Dividing the lowest integer by -1 would trap.
    return b == -1 ? static_cast<V>(0 - static_cast<uint64_t>(a)) : a / b;
  } else if constexpr (kMerge == kQuotient) {
    return a / b;
  }
}

using MergeRow = void (*)(const Scatter&, char* row, const char* update);

template <Merge kMerge, class T>
void merge_row(const Scatter& s, char* row, const char* update) {
  T* to = reinterpret_cast<T*>(row);
  const T* from = reinterpret_cast<const T*>(update);
  const int64_t width = s.width, step = !s.repeats;
  int64_t i = 0;
  if constexpr (kMerge != kQuotient || std::is_floating_point_v<T>) {
    for (; step && i + kLanes<T> <= width; i += kLanes<T>) {
      store(to + i, merged<kMerge>(load(to + i), load(from + i)));
    }
  }
  for (; i < width; ++i) to[i] = merged<kMerge>(to[i], from[i * step]);
}

void replace_row(const Scatter& s, char* row, const char* update) {
  if (s.repeats) return fill_bytes(row, pattern_of(update, s.size), s.width * s.size);
  copy_bytes(row, update, s.width * s.size);
}

// `Wrapping` is the type in which sums and products may overflow.
template <class T, class Wrapping = T>
MergeRow merger_of(int64_t merge) {
  if (merge == kPlus) return merge_row<kPlus, Wrapping>;
  if (merge == kMinus) return merge_row<kMinus, Wrapping>;
  if (merge == kTimes) return merge_row<kTimes, Wrapping>;
  if (merge == kQuotient) return merge_row<kQuotient, T>;
  return merge == kLesser ? merge_row<kLesser, T> : merge_row<kGreater, T>;
}

MergeRow merger_of(const Scatter& s) {
  if (s.merge == kReplace) return replace_row;
  if (s.type == kFloat32) return merger_of<float>(s.merge);
  if (s.type == kFloat64) return merger_of<double>(s.merge);
  if (s.type == kInt32) return merger_of<int32_t, uint32_t>(s.merge);
  return merger_of<int64_t, uint64_t>(s.merge);
}

bool divides_by_zero(const Scatter& s, const void* updates) {
  if (s.merge != kQuotient || (s.type != kInt32 && s.type != kInt64)) return false;
  for (int64_t i = 0; i < (s.repeats ? 1 : s.count * s.width); ++i) {
    if (read_index(updates, i, s.size) == 0) return true;
  }
  return false;
}

void start_table(const Scatter& s, char* to, const char* from) {
  const int64_t bytes = s.height * s.width * s.size;
  if (to == from) return;
  parallel_for(ceil_div(bytes, kTaskBytes), [&](int64_t task) {
    const int64_t start = task * kTaskBytes, length = min(kTaskBytes, bytes - start);
    if (s.fills) return fill_bytes(to + start, pattern_of(from, s.size), length);
    copy_bytes(to + start, from + start, length);
  });
}

void write_index(void* indices, int64_t position, int64_t size, int64_t value) {
  if (size == 4) static_cast<int32_t*>(indices)[position] = static_cast<int32_t>(value);
  if (size == 8) static_cast<int64_t*>(indices)[position] = value;
}

// A hash table, in scratch memory, from at most `count` integers to their first positions.
class FirstPositions {
 public:
  FirstPositions(const void* values, int64_t size, int64_t count)
      : values_(values), size_(size), shift_(__builtin_clzll(2 * count + 1)) {
    const size_t bytes = sizeof(int64_t) << (64 - shift_);
    slots_ = static_cast<int64_t*>(__builtin_memset(scratch(0, bytes), -1, bytes));
  }

  // Positions must be asked for in order.
  int64_t first_like(int64_t position) {
    const int64_t value = read_index(values_, position, size_);
    uint64_t slot = static_cast<uint64_t>(value) * 0x9E3779B97F4A7C15 >> shift_;
    for (; slots_[slot] >= 0; slot = (slot + 1) & (~uint64_t{0} >> shift_)) {
      if (read_index(values_, slots_[slot], size_) == value) return slots_[slot];
    }
    return slots_[slot] = position;
  }

 private:
  const void* values_;
  int64_t size_, shift_;
  int64_t* slots_;
};

}  // namespace

// From [count, depth] coordinates to `count` row numbers of 8 bytes, or -1 for those skipped.
// Parameters: the size of an index, count, which to skip, depth, then the size of each axis.
HEADRACE_KERNEL(number_rows) {
  const int64_t size = params[0], count = params[1], skipped = params[2], depth = params[3];
  for (int64_t i = 0; i < count; ++i) {
    int64_t row = 0;
    for (int64_t axis = 0; axis < depth && row >= 0; ++axis) {
      const int64_t index = read_index(buffers[0], i * depth + axis, size), end = params[4 + axis];
      if (index < 0 ? skipped == kNone : index >= end && skipped != kOutside) return 1;
      row = index < 0 || index >= end ? -1 : row * end + index;
    }
    static_cast<int64_t*>(buffers[1])[i] = row;
  }
  return 0;
}

// Reads: a table, what `number_rows` gave for it, the updates. Writes the new table, which may be
// the old one. Nothing is written if it fails. Parameters: a Scatter.
HEADRACE_KERNEL(scatter_rows) {
  const Scatter& s = *reinterpret_cast<const Scatter*>(params);
  const int64_t* rows = static_cast<const int64_t*>(buffers[1]);
  const char* updates = static_cast<const char*>(buffers[2]);
  char* table = static_cast<char*>(buffers[3]);
  if (divides_by_zero(s, updates)) return 1;
  start_table(s, table, static_cast<const char*>(buffers[0]));
  const MergeRow merge = merger_of(s);
  const int64_t bytes = s.width * s.size, step = s.repeats ? 0 : bytes;
  // Each task owns some rows, so that the updates of a row keep their order. Their number is a
  // power of two, and they take turns, since the low rows of an embedding are the common ones.
  const int64_t worthwhile = bytes < 64 ? 1 : s.count * bytes / kTaskBytes;
  const int64_t most = max<int64_t>(1, min<int64_t>(worthwhile, thread_count()));
  const int64_t tasks = int64_t{1} << (63 - __builtin_clzll(most));
  parallel_for(tasks, [&](int64_t task) {
    const auto owns = [&](int64_t i) { return rows[i] >= 0 && (rows[i] & (tasks - 1)) == task; };
    for (int64_t i = 0; i < s.count; ++i) {
      if (const int64_t next = i + kLookAhead; next < s.count && owns(next)) {
        for (int64_t at = 0; at < min<int64_t>(bytes, 512); at += 64) {
          __builtin_prefetch(table + rows[next] * bytes + at, 1);
        }
      }
      if (owns(i)) merge(s, table + rows[i] * bytes, updates + i * step);
    }
  });
  return 0;
}

// Fails if an integer occurs twice. Parameters: the size of one, and their count, at least 1.
HEADRACE_KERNEL(check_distinct) {
  FirstPositions seen(buffers[0], params[0], params[1]);
  for (int64_t i = 0; i < params[1]; ++i) {
    if (seen.first_like(i) != i) return 1;
  }
  return 0;
}

// Writes the distinct integers in order of first appearance, the number of each integer among
// them, and how many there are. Parameters: as for `check_distinct`, then the size of a number.
HEADRACE_KERNEL(find_distinct) {
  const int64_t size = params[0], count = params[1], number_size = params[2];
  FirstPositions seen(buffers[0], size, count);
  int64_t found = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = seen.first_like(i);
    const int64_t number = first == i ? found++ : read_index(buffers[2], first, number_size);
    write_index(buffers[1], number, size, read_index(buffers[0], i, size));
    write_index(buffers[2], i, number_size, number);
  }
  *static_cast<int64_t*>(buffers[3]) = found;
  return 0;
}

}  // namespace headrace::HEADRACE_ISA

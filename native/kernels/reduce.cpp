// Sums, products, extremes and the positions of extremes.
#include "reduce.h"

#include <limits>
#include <type_traits>

#include "../kernel.h"
#include "../pool.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int64_t kTaskElements = 1 << 15;

template <class T, Reduction Kind>
struct Reduce {
  using V = Vec<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr int64_t lanes = kLanes<T>;
  // Bytes are truth values here.
  static constexpr T kHighest = sizeof(T) == 1         ? 1
                                : Limits::has_infinity ? Limits::infinity()
                                                       : Limits::max();
  static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T kNeutral = Kind == kSum       ? 0
                                : Kind == kProduct ? 1
                                : Kind == kLeast   ? kHighest
                                                   : kLowest;

  template <class U>
  static HEADRACE_INLINE U join(U a, U b) {
    if constexpr (Kind == kSum) return a + b;
    if constexpr (Kind == kProduct) return a * b;
    if constexpr (Kind == kLeast) return min_or_nan(a, b);
    if constexpr (Kind == kGreatest) return max_or_nan(a, b);
  }

  static HEADRACE_INLINE T short_run(const T* in, int64_t count) {
    if (count < (sizeof(T) == 1 || kVectorBytes == 16 ? lanes : 4)) {
      T total = kNeutral;
      for (int64_t i = 0; i < count; ++i) total = join(total, in[i]);
      return total;
    }
    V total = splat(kNeutral);
    int64_t i = 0;
    if (count >= 4 * lanes) {
      V parts[4] = {load(in), load(in + lanes), load(in + 2 * lanes), load(in + 3 * lanes)};
      for (i = 4 * lanes; i + 4 * lanes <= count; i += 4 * lanes) {
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) parts[j] = join(parts[j], load(in + i + j * lanes));
      }
      total = join(join(parts[0], parts[1]), join(parts[2], parts[3]));
    }
    for (; i + lanes <= count; i += lanes) total = join(total, load(in + i));
    if (i < count) {
      // An extreme can read some elements twice.
      const bool overlaps = (Kind == kLeast || Kind == kGreatest) && count >= lanes;
      const V rest = overlaps ? load(in + count - lanes) : load_partial(in + i, count - i);
      total = join(total, overlaps || Kind == kSum
                              ? rest
                              : (first_lanes<T>(count - i) ? rest : splat(kNeutral)));
    }
    return fold_lanes<T>(total, [](auto a, auto b) { return join(a, b); });
  }

  // Halving keeps the rounding error of a sum from growing with its length.
  static constexpr int64_t kLongRun = 128 * lanes;
  static __attribute__((noinline)) T long_run(const T* in, int64_t count) {
    if (count <= kLongRun) return short_run(in, count);
    const int64_t half = round_up(count / 2, 4 * lanes);
    return join(long_run(in, half), long_run(in + half, count - half));
  }

  static void along(char* to, const char* from, int64_t rows, int64_t width) {
    const T* in = reinterpret_cast<const T*>(from);
    T* out = reinterpret_cast<T*>(to);
    for (int64_t row = 0; row < rows; ++row, in += width) {
      out[row] = width <= kLongRun ? short_run(in, width) : long_run(in, width);
    }
  }

  // Joins `Rows` rows pairwise.
  template <int Rows, class Load>
  static HEADRACE_INLINE V tree(const T* in, int64_t stride, Load get) {
    if constexpr (Rows == 1) {
      return get(in);
    } else {
      return join(tree<Rows / 2>(in, stride, get),
                  tree<Rows / 2>(in + Rows / 2 * stride, stride, get));
    }
  }

  template <int Rows>
  static HEADRACE_INLINE void add_rows(T* out, const T* in, int64_t width, int64_t stride) {
    int64_t i = 0;
    for (; i + lanes <= width; i += lanes) {
      store(out + i,
            join(load(out + i), tree<Rows>(in + i, stride, [](const T* p) { return load(p); })));
    }
    if constexpr (sizeof(T) == 1 || kVectorBytes == 16) {
      for (; i < width; ++i) {
        for (int row = 0; row < Rows; ++row) out[i] = join(out[i], in[i + row * stride]);
      }
    } else if (i < width) {
      const auto get = [&](const T* p) { return load_partial(p, width - i); };
      store_partial(out + i, join(get(out + i), tree<Rows>(in + i, stride, get)), width - i);
    }
  }

  static void down(char* to, const char* from, int64_t rows, int64_t width, int64_t stride,
                   bool is_first) {
    const T* in = reinterpret_cast<const T*>(from);
    T* out = reinterpret_cast<T*>(to);
    for (int64_t i = 0; is_first && i < width; ++i) out[i] = kNeutral;
    if (stride == 1) {
      *out = join(*out, long_run(in, rows));
      return;
    }
    if constexpr (std::is_floating_point_v<T> && Kind == kSum) {
      // Narrow rows come in great numbers, and a deeper tree keeps their sums accurate.
      for (; rows >= 32 && width <= 64; rows -= 32, in += 32 * stride) {
        add_rows<32>(out, in, width, stride);
      }
    }
    for (; rows >= 8; rows -= 8, in += 8 * stride) add_rows<8>(out, in, width, stride);
    for (; rows > 0; --rows, in += stride) add_rows<1>(out, in, width, stride);
  }
};

template <class T, Reduction Kind>
constexpr void add_reducer(ReducerTable& table, Type type) {
  table.of[Kind * kTypes + type] = {Reduce<T, Kind>::along, Reduce<T, Kind>::down};
}

template <class T, class Wrapping = T>
constexpr void add_reducers(ReducerTable& table, Type type) {
  add_reducer<T, kLeast>(table, type);
  add_reducer<T, kGreatest>(table, type);
  if constexpr (sizeof(T) > 1) {
    add_reducer<Wrapping, kSum>(table, type);
    add_reducer<Wrapping, kProduct>(table, type);
  }
}

constexpr ReducerTable make_table() {
  ReducerTable table{};
  add_reducers<float>(table, kFloat32);
  add_reducers<double>(table, kFloat64);
  add_reducers<int32_t, uint32_t>(table, kInt32);
  add_reducers<int64_t, uint64_t>(table, kInt64);
  add_reducers<uint8_t>(table, kByte);
  return table;
}

// The first position of the extreme among `length` elements. NaN is never the extreme.
template <class T, bool Greatest>
HEADRACE_INLINE int64_t position_of_extreme(const T* in, int64_t length, int64_t stride) {
  constexpr int64_t block = 16 * kLanes<T>;
  const auto better = [](auto value, auto best) {
    return Greatest ? max(value, best) : min(value, best);
  };
  T best = Reduce < T, Greatest ? kGreatest : kLeast > ::kNeutral;
  int64_t position = 0, i = 0;
  if (stride == 1 && length >= block) {
    for (; i + block <= length; i += block) {
      Vec<T> even = splat(best), odd = even;
      for (int64_t j = i; j < i + block; j += 2 * kLanes<T>) {
        even = better(load(in + j), even), odd = better(load(in + j + kLanes<T>), odd);
      }
      const T extreme = fold_lanes<T>(better(even, odd), better);
      if (extreme != best) best = extreme, position = i;
    }
    const bool is_found = best != Reduce < T, Greatest ? kGreatest : kLeast > ::kNeutral;
    while (is_found && in[position] != best) ++position;
  }
  for (; i < length; ++i) {
    const T value = in[i * stride];
    position = (Greatest ? value > best : value < best) ? i : position;
    best = better(value, best);
  }
  return position;
}

template <class T, bool Greatest>
void find_extremes(const int64_t* params, void* const* buffers) {
  const int64_t outer = params[3], length = params[4], inner = params[5];
  const int64_t results = outer * inner, per_task = ceil_div(kTaskElements, length);
  parallel_for(ceil_div(results, per_task), [&](int64_t task) {
    for (int64_t i = task * per_task; i < min(results, (task + 1) * per_task); ++i) {
      const T* in = static_cast<const T*>(buffers[0]) + i / inner * length * inner + i % inner;
      const int64_t position = position_of_extreme<T, Greatest>(in, length, inner);
      if (params[2] == 4) static_cast<int32_t*>(buffers[1])[i] = static_cast<int32_t>(position);
      if (params[2] == 8) static_cast<int64_t*>(buffers[1])[i] = position;
    }
  });
}

template <class T>
void find_extremes(const int64_t* params, void* const* buffers) {
  (params[1] ? find_extremes<T, true> : find_extremes<T, false>)(params, buffers);
}

}  // namespace

constexpr ReducerTable kReducers = make_table();

// Reduces [outer, length, inner] along its middle axis in chunks, to [outer, chunks, inner].
HEADRACE_KERNEL(reduce_chunks) {
  const Reducer& reducer = kReducers.of[params[0]];
  const int64_t size = params[1], outer = params[2], length = params[3], inner = params[4];
  const int64_t chunk = params[5], chunks = ceil_div(length, chunk);
  const char* in = static_cast<const char*>(buffers[0]);
  char* out = static_cast<char*>(buffers[1]);
  const int64_t band = min<int64_t>(inner, 1024), bands = ceil_div(inner, band);
  const int64_t items = outer * chunks * bands, per_task = ceil_div(kTaskElements, chunk * band);
  parallel_for(ceil_div(items, per_task), [&](int64_t task) {
    const int64_t first = task * per_task, end = min(items, first + per_task);
    if (inner == 1 && chunks == 1) {
      return reducer.along(out + first * size, in + first * length * size, end - first, length);
    }
    for (int64_t item = first; item < end; ++item) {
      const int64_t result = item / bands, column = item % bands * band,
                    row = result % chunks * chunk;
      reducer.down(out + (result * inner + column) * size,
                   in + ((result / chunks * length + row) * inner + column) * size,
                   min(chunk, length - row), min(band, inner - column), inner, true);
    }
  });
  return 0;
}

// Parameters: the type, whether to find the greatest, the size of a position, outer, length, inner.
HEADRACE_KERNEL(find_extreme) {
  if (params[0] == kFloat32) find_extremes<float>(params, buffers);
  if (params[0] == kFloat64) find_extremes<double>(params, buffers);
  if (params[0] == kInt32) find_extremes<int32_t>(params, buffers);
  if (params[0] == kInt64) find_extremes<int64_t>(params, buffers);
  return 0;
}

}  // namespace headrace::HEADRACE_ISA

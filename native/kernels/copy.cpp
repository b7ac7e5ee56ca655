// Strided copies, which serve every op that only moves or repeats elements.
#include "../kernel.h"
#include "../pool.h"
#include "runs.h"

namespace headrace::HEADRACE_ISA {
namespace {

constexpr int64_t kTaskBytes = 128 << 10;

template <class T>
void copy_apart(char* to, int64_t to_offset, const char* from, const Axis* axes, int64_t rank,
                int64_t first, int64_t count) {
  const Axis inner = axes[rank - 1];
  for_each_run(axes, rank, first, count, [&](int64_t source, int64_t target, int64_t length) {
    for (int64_t i = 0; i < length; ++i) {
      __builtin_memcpy(to + (to_offset + target + i * inner.to), from + source + i * inner.from,
                       sizeof(T));
    }
  });
}

// Interleaves the lanes of two vectors, from lane `First` of each.
template <int First, class V, int... Lane>
HEADRACE_INLINE V zip(V a, V b, std::integer_sequence<int, Lane...>) {
  constexpr int lanes = sizeof...(Lane);
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * lanes)...);
#else
  return __builtin_shuffle(a, b, V{(First + Lane / 2 + Lane % 2 * lanes)...});
#endif
}

template <class T>
HEADRACE_INLINE void transpose_square(Vec<T> (&rows)[kLanes<T>]) {
  constexpr int lanes = kLanes<T>, half = lanes / 2;
  constexpr std::make_integer_sequence<int, lanes> all;
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(lanes); ++round) {
    Vec<T> mixed[lanes];
#pragma GCC unroll 16
    for (int i = 0; i < half; ++i) {
      mixed[2 * i] = zip<0>(rows[i], rows[i + half], all);
      mixed[2 * i + 1] = zip<half>(rows[i], rows[i + half], all);
    }
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) rows[i] = mixed[i];
  }
}

// Writes `height` rows of `width` elements, which are columns of the source.
template <class T>
void transpose(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t height,
               int64_t width) {
  constexpr int64_t lanes = kLanes<T>;
  for (int64_t column = 0; column < width; column += lanes) {
    for (int64_t row = 0; row < height; row += lanes) {
      const auto source = [&](int i) {
        return reinterpret_cast<const T*>(from + (column + i) * from_stride) + row;
      };
      const auto target = [&](int i) {
        return reinterpret_cast<T*>(to + (row + i) * to_stride) + column;
      };
      const int64_t across = min(lanes, width - column), down = min(lanes, height - row);
      if (across == lanes && down == lanes) {
        Vec<T> square[lanes];
#pragma GCC unroll 16
        for (int i = 0; i < lanes; ++i) square[i] = load(source(i));
        transpose_square<T>(square);
#pragma GCC unroll 16
        for (int i = 0; i < lanes; ++i) store(target(i), square[i]);
      } else {
        for (int i = 0; i < down; ++i) {
          for (int j = 0; j < across; ++j) target(i)[j] = source(j)[i];
        }
      }
    }
  }
}

// The source is dense along the last axis but one, and the target along the last.
void copy_transposed(char* to, const char* from, int64_t size, const Axis* axes, int64_t rank) {
  constexpr int64_t kHeight = 32, kWidth = 256;
  const Axis down = axes[rank - 2], across = axes[rank - 1];
  const int64_t bands = ceil_div(down.size, kHeight), strips = ceil_div(across.size, kWidth);
  int64_t blocks = bands * strips;
  for (int64_t i = 0; i < rank - 2; ++i) blocks *= axes[i].size;
  const int64_t per_task = kTaskBytes / (size * min(kHeight, down.size) * min(kWidth, across.size));
  parallel_for(ceil_div(blocks, per_task), [&](int64_t task) {
    for (int64_t block = task * per_task; block < min(blocks, (task + 1) * per_task); ++block) {
      const int64_t row = block % bands * kHeight, column = block / bands % strips * kWidth;
      const char* source = from + row * size + column * across.from;
      char* target = to + row * down.to + column * size;
      for (int64_t i = rank - 3, rest = block / bands / strips; i >= 0; rest /= axes[i--].size) {
        source += rest % axes[i].size * axes[i].from;
        target += rest % axes[i].size * axes[i].to;
      }
      (size == 4 ? transpose<uint32_t> : transpose<uint64_t>)(target, down.to, source, across.from,
                                                              min(kHeight, down.size - row),
                                                              min(kWidth, across.size - column));
    }
  });
}

// These follow each other in the parameters: a Piece, its axes, its shifts, the next Piece.
struct Piece {
  int64_t source, from, target, to;  // Two buffers, each with an offset in bytes.
  int64_t count, rank, shifts;
};

// A part of the offsets that is known only now: an index in a buffer, and the strides of its axis.
struct Shift {
  int64_t buffer, position, size;
  int64_t wrap, limit;  // `wrap` is added to a negative index, which must then be below `limit`.
  int64_t from, to;
};

}  // namespace

void copy_strided(char* to, int64_t to_offset, const char* from, int64_t size, const Axis* axes,
                  int64_t rank, int64_t first, int64_t count) {
  const Axis inner = axes[rank - 1];
  if (inner.to == size && inner.from == size) {
    for_each_run(axes, rank, first, count, [&](int64_t source, int64_t target, int64_t length) {
      copy_bytes(to + (to_offset + target), from + source, length * size);
    });
  } else if (inner.to == size && inner.from == 0) {
    for_each_run(axes, rank, first, count, [&](int64_t source, int64_t target, int64_t length) {
      fill_bytes(to + (to_offset + target), pattern_of(from + source, size), length * size);
    });
  } else {
    (size == 4   ? copy_apart<uint32_t>
     : size == 8 ? copy_apart<uint64_t>
     : size == 2 ? copy_apart<uint16_t>
                 : copy_apart<uint8_t>)(to, to_offset, from, axes, rank, first, count);
  }
}

// Parameters: the size of an element, the number of pieces, the pieces. They are copied in order.
HEADRACE_KERNEL(copy_pieces) {
  const int64_t size = params[0];
  const auto* piece = reinterpret_cast<const Piece*>(params + 2);
  for (int64_t left = params[1]; left > 0; --left) {
    const int64_t rank = piece->rank, count = piece->count;
    const auto* axes = reinterpret_cast<const Axis*>(piece + 1);
    const auto* shift = reinterpret_cast<const Shift*>(axes + rank);
    const char* from = static_cast<const char*>(buffers[piece->source]) + piece->from;
    char* to = static_cast<char*>(buffers[piece->target]) + piece->to;
    for (int64_t i = 0; i < piece->shifts; ++i, ++shift) {
      int64_t index = read_index(buffers[shift->buffer], shift->position, shift->size);
      if (index < 0) index += shift->wrap;
      if (index < 0 || index >= shift->limit) return 1;
      from += index * shift->from;
      to += index * shift->to;
    }
    piece = reinterpret_cast<const Piece*>(shift);
    const Axis inner = axes[rank - 1];
    if (rank > 1 && size >= 4 && axes[rank - 2].from == size && inner.to == size &&
        inner.from > size && min(inner.size, axes[rank - 2].size) >= kLanes<float>) {
      copy_transposed(to, from, size, axes, rank);
    } else if (count * size <= kTaskBytes) {
      copy_strided(to, 0, from, size, axes, rank, 0, count);
    } else {
      const int64_t per_task = kTaskBytes / size;
      parallel_for(ceil_div(count, per_task), [&](int64_t task) {
        const int64_t first = task * per_task;
        copy_strided(to, 0, from, size, axes, rank, first, min(per_task, count - first));
      });
    }
  }
  return 0;
}

}  // namespace headrace::HEADRACE_ISA

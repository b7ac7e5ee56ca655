// Copying and filling runs of elements, and walking over the runs of a strided array.
#pragma once

#include "simd.h"

namespace headrace::HEADRACE_ISA {

constexpr int kMaxRank = 8;

template <int Bytes>
HEADRACE_INLINE void copy_both_ends(char* to, const char* from, int64_t bytes) {
  __builtin_memcpy(to, from, Bytes);
  __builtin_memcpy(to + bytes - Bytes, from + bytes - Bytes, Bytes);
}

// Like memcpy, without the cost of a call for short runs.
HEADRACE_INLINE void copy_bytes(char* to, const char* from, int64_t bytes) {
  if (bytes > 1024) {
    __builtin_memcpy(to, from, bytes);
  } else if (bytes >= kVectorBytes) {
    const int64_t last = bytes - kVectorBytes;
    for (int64_t i = 0; i < last; i += kVectorBytes) store(to + i, load(from + i));
    store(to + last, load(from + last));
  } else if (bytes >= 32) {
    copy_both_ends<32>(to, from, bytes);
  } else if (bytes >= 16) {
    copy_both_ends<16>(to, from, bytes);
  } else if (bytes >= 8) {
    copy_both_ends<8>(to, from, bytes);
  } else if (bytes >= 4) {
    copy_both_ends<4>(to, from, bytes);
  } else if (bytes >= 2) {
    copy_both_ends<2>(to, from, bytes);
  } else if (bytes == 1) {
    *to = *from;
  }
}

template <class T>
HEADRACE_INLINE T read_as(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

// Eight bytes that repeat an element of 1, 2, 4 or 8.
HEADRACE_INLINE uint64_t pattern_of(const char* element, int64_t size) {
  if (size == 4) return read_as<uint32_t>(element) * uint64_t{0x100000001};
  if (size == 8) return read_as<uint64_t>(element);
  if (size == 2) return read_as<uint16_t>(element) * uint64_t{0x1000100010001};
  return read_as<uint8_t>(element) * uint64_t{0x101010101010101};
}

HEADRACE_INLINE void fill_bytes(char* to, uint64_t pattern, int64_t bytes) {
  const auto value = bit_cast<Vec<char>>(splat(pattern));
  if (bytes >= kVectorBytes) {
    const int64_t last = bytes - kVectorBytes;
    for (int64_t i = 0; i < last; i += kVectorBytes) store(to + i, value);
    store(to + last, value);
  } else if (kVectorBytes == 64 && bytes % 4 == 0) {
    store_partial(reinterpret_cast<uint32_t*>(to), bit_cast<Vec<uint32_t>>(value), bytes / 4);
  } else {
    for (; bytes >= 8; bytes -= 8, to += 8) __builtin_memcpy(to, &pattern, 8);
    copy_bytes(to, reinterpret_cast<const char*>(&pattern), bytes);
  }
}

HEADRACE_INLINE int64_t read_index(const void* indices, int64_t position, int64_t size) {
  return size == 4 ? static_cast<const int32_t*>(indices)[position]
                   : static_cast<const int64_t*>(indices)[position];
}

// One axis of a copy. Strides are in bytes.
struct Axis {
  int64_t size, from, to;
};

// Calls `visit(from, to, length)` for each run along the last axis, with its offsets, until
// `count` elements from number `first` are covered.
template <class F>
HEADRACE_INLINE void for_each_run(const Axis* axes, int64_t rank, int64_t first, int64_t count,
                                  F visit) {
  int64_t index[kMaxRank], from = 0, to = 0;
  for (int64_t i = rank - 1; i >= 0; --i) {
    index[i] = first ? first % axes[i].size : 0;
    first = first ? first / axes[i].size : 0;
    from += index[i] * axes[i].from;
    to += index[i] * axes[i].to;
  }
  const Axis inner = axes[rank - 1], outer = rank > 1 ? axes[rank - 2] : Axis{1, 0, 0};
  int64_t skipped = index[rank - 1], row = rank > 1 ? index[rank - 2] : 0;
  while (true) {
    const int64_t length = min(inner.size - skipped, count);
    visit(from, to, length);
    if ((count -= length) <= 0) return;
    from += outer.from - skipped * inner.from;
    to += outer.to - skipped * inner.to;
    skipped = 0;
    for (++row; row < outer.size && count > inner.size; ++row, count -= inner.size) {
      visit(from, to, inner.size);
      from += outer.from;
      to += outer.to;
    }
    if (row < outer.size) continue;
    from -= outer.size * outer.from;
    to -= outer.size * outer.to;
    row = 0;
    for (int64_t i = rank - 3; i >= 0; --i) {
      from += axes[i].from;
      to += axes[i].to;
      if (++index[i] < axes[i].size) break;
      from -= axes[i].size * axes[i].from;
      to -= axes[i].size * axes[i].to;
      index[i] = 0;
    }
  }
}

// Copies `count` elements of `size` bytes, from number `first` on. Offsets in `to` may be anything
// that the axes say: only the copied elements are touched.
void copy_strided(char* to, int64_t to_offset, const char* from, int64_t size, const Axis* axes,
                  int64_t rank, int64_t first, int64_t count);

}  // namespace headrace::HEADRACE_ISA

// A tensor list inside a plan: a header, then items of one size. `backends/cpu/lists.py` reads it.
#pragma once

#include <cstdint>

namespace headrace {

struct ListHeader {
  int64_t length;    // In items.
  int64_t used;      // In bytes. Items beyond have never been set, and read as zeros.
  int64_t capacity;  // In bytes.
  int64_t wanted;
  int64_t padding[4];

  char* items() { return reinterpret_cast<char*>(this + 1); }
};

// A kernel's request to be called again once its last buffer, a list, has room for `wanted` bytes.
constexpr int kGrowList = -0x115;

}  // namespace headrace

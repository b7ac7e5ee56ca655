// Kernels on tensor lists. params[0] is the size of an item in bytes.
#include "lists.h"

#include <algorithm>
#include <cstring>

#include "kernel.h"

namespace headrace {
namespace {

ListHeader& list_at(void* buffer) { return *static_cast<ListHeader*>(buffer); }
int64_t integer_at(void* buffer) { return *static_cast<const int32_t*>(buffer); }

bool has_room(ListHeader& list, int64_t bytes) {
  list.wanted = bytes;
  return bytes <= list.capacity;
}

void fill_with_zeros(ListHeader& list, int64_t end) {
  if (end <= list.used) return;
  std::memset(list.items() + list.used, 0, end - list.used);
  list.used = end;
}

void read(ListHeader& list, int64_t start, int64_t bytes, void* target) {
  int64_t present = std::max<int64_t>(0, std::min(list.used - start, bytes));
  if (present > 0) std::memcpy(target, list.items() + start, present);
  if (present < bytes) std::memset(static_cast<char*>(target) + present, 0, bytes - present);
}

int write(ListHeader& list, int64_t index, int64_t bytes, const void* item) {
  if (!has_room(list, (index + 1) * bytes)) return kGrowList;
  fill_with_zeros(list, index * bytes);
  std::memcpy(list.items() + index * bytes, item, bytes);
  list.used = std::max(list.used, (index + 1) * bytes);
  list.length = std::max(list.length, index + 1);
  return 0;
}

template <class T>
void add_to(char* sums, const void* terms, int64_t bytes) {
  typedef T Vector __attribute__((vector_size(16), aligned(sizeof(T))));
  int64_t i = 0;
  for (; i < bytes / 16; ++i) {
    reinterpret_cast<Vector*>(sums)[i] += static_cast<const Vector*>(terms)[i];
  }
  for (i *= 16 / sizeof(T); i < bytes / int64_t{sizeof(T)}; ++i) {
    reinterpret_cast<T*>(sums)[i] += static_cast<const T*>(terms)[i];
  }
}

int add(ListHeader& list, int64_t start, int64_t bytes, const void* terms, int64_t float_bytes) {
  if (!has_room(list, start + bytes)) return kGrowList;
  fill_with_zeros(list, start + bytes);
  (float_bytes == 4 ? add_to<float> : add_to<double>)(list.items() + start, terms, bytes);
  return 0;
}

}  // namespace

// length -> list
HEADRACE_KERNEL(list_reset) {
  ListHeader& list = list_at(buffers[1]);
  list.used = 0;
  list.length = integer_at(buffers[0]);
  return list.length < 0;
}

// list -> length
HEADRACE_KERNEL(list_length) {
  *static_cast<int32_t*>(buffers[1]) = static_cast<int32_t>(list_at(buffers[0]).length);
  return 0;
}

// list -> list
HEADRACE_KERNEL(list_copy) {
  ListHeader &source = list_at(buffers[0]), &target = list_at(buffers[1]);
  if (!has_room(target, source.used)) return kGrowList;
  std::memcpy(target.items(), source.items(), source.used);
  target.used = source.used;
  target.length = source.length;
  return 0;
}

// item -> list. params[1] is the most items that the list may have, or -1.
HEADRACE_KERNEL(list_push) {
  ListHeader& list = list_at(buffers[1]);
  return list.length == params[1] ? 1 : write(list, list.length, params[0], buffers[0]);
}

// -> item, list
HEADRACE_KERNEL(list_pop) {
  ListHeader& list = list_at(buffers[1]);
  if (list.length == 0) return 1;
  int64_t start = --list.length * params[0];
  read(list, start, params[0], buffers[0]);
  list.used = std::min(list.used, start);
  return 0;
}

// list, index -> item
HEADRACE_KERNEL(list_get) {
  ListHeader& list = list_at(buffers[0]);
  int64_t index = integer_at(buffers[1]);
  if (index < 0 || index >= list.length) return 1;
  read(list, index * params[0], params[0], buffers[2]);
  return 0;
}

// index, item -> list. params[1] lets the list grow to hold the index.
HEADRACE_KERNEL(list_set) {
  ListHeader& list = list_at(buffers[2]);
  int64_t index = integer_at(buffers[0]);
  if (index < 0 || (index >= list.length && !params[1])) return 1;
  return write(list, index, params[0], buffers[1]);
}

// index, item, the length that the list must have -> list. params[1] is the size of a float.
HEADRACE_KERNEL(list_add_item) {
  ListHeader& list = list_at(buffers[3]);
  int64_t index = integer_at(buffers[0]);
  if (index < 0 || index >= list.length || list.length != integer_at(buffers[2])) return 1;
  return add(list, index * params[0], params[0], buffers[1], params[1]);
}

// list -> list. params[0] is the size of a float.
HEADRACE_KERNEL(list_add) {
  ListHeader &terms = list_at(buffers[0]), &sums = list_at(buffers[1]);
  return terms.length != sums.length ? 1 : add(sums, 0, terms.used, terms.items(), params[0]);
}

// tensor -> list. params[1] is the number of items.
HEADRACE_KERNEL(list_unstack) {
  ListHeader& list = list_at(buffers[1]);
  if (!has_room(list, params[0] * params[1])) return kGrowList;
  list.used = params[0] * params[1];
  list.length = params[1];
  std::memcpy(list.items(), buffers[0], list.used);
  return 0;
}

// tensor, indices -> list, which grows to hold them. params[1] is the number of indices.
HEADRACE_KERNEL(list_scatter) {
  ListHeader& list = list_at(buffers[2]);
  const int32_t* indices = static_cast<const int32_t*>(buffers[1]);
  int64_t end = 0;
  for (int64_t i = 0; i < params[1]; ++i) {
    if (indices[i] < 0) return 1;
    end = std::max(end, indices[i] + int64_t{1});
  }
  if (!has_room(list, end * params[0])) return kGrowList;
  for (int64_t i = 0; i < params[1]; ++i) {
    write(list, indices[i], params[0], static_cast<const char*>(buffers[0]) + i * params[0]);
  }
  return 0;
}

// list, indices -> tensor. params[1] is the number of indices.
HEADRACE_KERNEL(list_gather) {
  ListHeader& list = list_at(buffers[0]);
  const int32_t* indices = static_cast<const int32_t*>(buffers[1]);
  for (int64_t i = 0; i < params[1]; ++i) {
    if (indices[i] < 0 || indices[i] >= list.length) return 1;
    read(list, indices[i] * params[0], params[0], static_cast<char*>(buffers[2]) + i * params[0]);
  }
  return 0;
}

// list -> tensor. params[1] is the number of items.
HEADRACE_KERNEL(list_stack) {
  ListHeader& list = list_at(buffers[0]);
  if (list.length != params[1]) return 1;
  read(list, 0, params[0] * params[1], buffers[1]);
  return 0;
}

}  // namespace headrace

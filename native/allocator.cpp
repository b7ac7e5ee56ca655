#include "allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "sanitizer.h"

namespace headrace {
namespace {

constexpr size_t kHeader = 64;            // Holds the block's size, and keeps the data aligned.
constexpr size_t kSmallArray = 1024;      // NumPy has its own cache for these.
constexpr size_t kSmallBlock = 32 << 10;  // So has malloc.
constexpr size_t kHugePage = 2 << 20;
constexpr size_t kAlwaysAllowed = 32 << 20;
constexpr int kMaxBlocks = 512;
constexpr uint64_t kMaxAge = 4096;  // In allocations.

struct Block {
  char* start;
  size_t bytes;
  uint64_t freed_at;
};

Block blocks[kMaxBlocks];  // Oldest first.
int block_count = 0;
size_t cached = 0, live = 0, peak_live = 0;
uint64_t allocations = 0;

// Four sizes per doubling, so that arrays of changing shapes share blocks.
size_t rounded(size_t bytes) {
  size_t step = std::max<size_t>(64, (size_t{1} << (63 - __builtin_clzll(bytes))) / 4);
  return (bytes + step - 1) / step * step;
}

char* take(int index) {
  Block block = blocks[index];
  std::copy(blocks + index + 1, blocks + block_count--, blocks + index);
  cached -= block.bytes;
  return block.start;
}

char* fresh_block(size_t bytes) {
  void* start = nullptr;
  bool huge = bytes >= 2 * kHugePage;
  if (posix_memalign(&start, huge ? kHugePage : kHeader, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (huge) madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<char*>(start);
}

size_t& size_of(char* start) { return *reinterpret_cast<size_t*>(start); }

void* numpy_calloc(void*, size_t count, size_t size) {
  void* data = allocate_block(count * size);
  return data ? std::memset(data, 0, count * size) : nullptr;
}

void* numpy_realloc(void*, void* old, size_t bytes) {
  void* data = allocate_block(bytes);
  if (data && old) {
    const size_t held = size_of(static_cast<char*>(old) - kHeader) - kHeader;
    mark_usable(old, held, held);
    std::memcpy(data, old, std::min(bytes, held));
    free_block(old);
  }
  return data;
}

PyDataMem_Handler handler = {
    "headrace",
    1,
    {nullptr, [](void*, size_t bytes) { return allocate_block(bytes); }, numpy_calloc,
     numpy_realloc, [](void*, void* data, size_t) { free_block(data); }}};

}  // namespace

void* allocate_block(size_t bytes) {
  if (bytes > size_t{1} << 60) return nullptr;
  const size_t wanted = bytes;
  bytes = rounded(bytes + 1) + kHeader;
  char* start = nullptr;
  if (bytes > kSmallBlock) {
    ++allocations;
    for (int i = block_count - 1; i >= 0 && !start; --i) {
      if (blocks[i].bytes == bytes) start = take(i);
    }
  }
  if (!start) start = fresh_block(bytes);
  if (!start) {
    release_cached_blocks();
    if (!(start = fresh_block(bytes))) return nullptr;
  }
  size_of(start) = bytes;
  mark_usable(start + kHeader, wanted, bytes - kHeader);
  peak_live = std::max(peak_live, live += bytes);
  return start + kHeader;
}

void free_block(void* data) {
  if (!data) return;
  char* start = static_cast<char*>(data) - kHeader;
  size_t bytes = size_of(start);
  live -= bytes;
  if (bytes <= kSmallBlock) return std::free(start);
  // Blocks in use and in the cache together stay near the most that was ever in use.
  size_t allowed = peak_live + peak_live / 2 + kAlwaysAllowed;
  while (block_count && (block_count == kMaxBlocks || live + cached + bytes > allowed ||
                         allocations - blocks[0].freed_at > kMaxAge)) {
    std::free(take(0));
  }
  mark_usable(data, 0, bytes - kHeader);
  blocks[block_count++] = {start, bytes, allocations};
  cached += bytes;
}

PyObject* new_array(PyArray_Descr* dtype, int rank, const npy_intp* shape, size_t bytes) {
  static PyObject* capsule = PyCapsule_New(&handler, "mem_handler", nullptr);
  void* data = nullptr;
  if (bytes >= kSmallArray && !(capsule && (data = allocate_block(bytes)))) {
    return PyErr_Format(PyExc_MemoryError, "cannot allocate %zu bytes.", bytes);
  }
  Py_INCREF(dtype);
  PyObject* array = PyArray_NewFromDescr(&PyArray_Type, dtype, rank, shape, nullptr, data,
                                         data ? NPY_ARRAY_CARRAY : 0, nullptr);
  if (!array) {
    free_block(data);
  } else if (data) {
    PyArray_ENABLEFLAGS(as_array(array), NPY_ARRAY_OWNDATA);
    reinterpret_cast<PyArrayObject_fields*>(array)->mem_handler = Py_NewRef(capsule);
  }
  return array;
}

size_t cached_bytes() { return cached; }

void release_cached_blocks() {
  while (block_count) std::free(take(block_count - 1));
  peak_live = live;
}

}  // namespace headrace

// Memory for arenas and result arrays. Freed blocks are kept for a while, because a fresh one
// costs a page fault for every page. All of this needs the GIL.
#pragma once

#include "python_api.h"

namespace headrace {

// Aligned to 64 bytes. Null if there is no memory.
void* allocate_block(size_t bytes);
void free_block(void* data);

// An uninitialized C-ordered array of `bytes` bytes, or null with an exception set.
PyObject* new_array(PyArray_Descr* dtype, int rank, const npy_intp* shape, size_t bytes);

size_t cached_bytes();
void release_cached_blocks();

}  // namespace headrace

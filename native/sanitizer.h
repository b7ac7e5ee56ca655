// Lets AddressSanitizer see overruns within blocks that are rounded up or kept for reuse.
#pragma once

#include <cstddef>

#ifdef HEADRACE_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

namespace headrace {

// Only the first `used` bytes of a block may be touched from now on.
inline void mark_usable([[maybe_unused]] void* block, [[maybe_unused]] size_t used,
                        [[maybe_unused]] size_t capacity) {
#ifdef HEADRACE_SANITIZE
  __asan_unpoison_memory_region(block, used);
  __asan_poison_memory_region(static_cast<char*>(block) + used, capacity - used);
#endif
}

}  // namespace headrace

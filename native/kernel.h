// Native kernels, and the table in which plans find them by name.
#pragma once

#include <cstddef>
#include <cstdint>

namespace headrace {

// `buffers` lists an instruction's reads, then its writes. They are dense, C-ordered, and aligned
// only to their element. A nonzero result reports bad data, such as an index out of range.
using Kernel = int (*)(const int64_t* params, void* const* buffers);

// Out of line, because it runs at load for instruction sets that the processor may lack.
bool register_kernel(const char* instruction_set, const char* name, Kernel kernel);

// The kernel of the instruction set in use, or else the baseline one, or else null.
Kernel find_kernel(const char* name);

}  // namespace headrace

#ifndef HEADRACE_ISA
#define HEADRACE_ISA baseline
#endif

#define HEADRACE_QUOTE_TOKEN(token) #token
#define HEADRACE_QUOTE(macro) HEADRACE_QUOTE_TOKEN(macro)

// Defines and registers a kernel: `HEADRACE_KERNEL(name) { ...; return 0; }`.
#define HEADRACE_KERNEL(name)                                                          \
  static int kernel_##name(const int64_t*, void* const*);                              \
  [[maybe_unused]] static const bool registered_##name =                               \
      ::headrace::register_kernel(HEADRACE_QUOTE(HEADRACE_ISA), #name, kernel_##name); \
  static int kernel_##name([[maybe_unused]] const int64_t* params,                     \
                           [[maybe_unused]] void* const* buffers)

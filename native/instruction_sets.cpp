#include "instruction_sets.h"

#include <cstring>
#include <iterator>
#include <string>
#include <unordered_map>

#include "kernel.h"

namespace headrace {
namespace {

using KernelTable = std::unordered_map<std::string, Kernel>;
constexpr int kSetCount = std::size(kInstructionSets);

KernelTable& kernels_of(int set) {
  static auto* tables = new KernelTable[kSetCount];
  return tables[set];
}

int index_of(const char* name) {
  int set = 0;
  while (set < kSetCount && std::strcmp(kInstructionSets[set].name, name) != 0) ++set;
  return set;
}

int& current() {
  static int set = supported_instruction_sets() - 1;
  return set;
}

}  // namespace

int supported_instruction_sets() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
              __builtin_cpu_supports("bmi");
  if (!avx2) return 1;
  bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return avx512 ? 3 : 2;
#else
  return 1;
#endif
}

const InstructionSet& current_instruction_set() { return kInstructionSets[current()]; }

bool use_instruction_set(const char* name) {
  int set = index_of(name);
  if (set >= supported_instruction_sets()) return false;
  current() = set;
  return true;
}

bool register_kernel(const char* instruction_set, const char* name, Kernel kernel) {
  return kernels_of(index_of(instruction_set)).emplace(name, kernel).second;
}

Kernel find_kernel(const char* name) {
  for (int set : {current(), 0}) {
    auto found = kernels_of(set).find(name);
    if (found != kernels_of(set).end()) return found->second;
  }
  return nullptr;
}

}  // namespace headrace

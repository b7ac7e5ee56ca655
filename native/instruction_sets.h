// The instruction sets that kernels are built for, and the choice among them.
#pragma once

namespace headrace {

struct InstructionSet {
  const char* name;
  int vector_bytes;
};

// Each set implies those before it.
inline constexpr InstructionSet kInstructionSets[] = {
    {"baseline", 16}, {"avx2", 32}, {"avx512", 64}};

// How many of the sets this processor can run.
int supported_instruction_sets();

const InstructionSet& current_instruction_set();

// Affects plans made afterwards. False if the processor lacks the set.
bool use_instruction_set(const char* name);

}  // namespace headrace

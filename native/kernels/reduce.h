// Reductions along rows and down columns, for their own kernel and for register programs.
#pragma once

#include "elementwise/loops.h"

namespace headrace::HEADRACE_ISA {

enum Reduction { kSum, kProduct, kLeast, kGreatest, kReductions };

struct Reducer {
  // Gives each of `rows` dense rows one result.
  void (*along)(char* out, const char* in, int64_t rows, int64_t width);
  // Combines rows that are `stride` elements apart into one row, which `is_first` overwrites.
  void (*down)(char* out, const char* in, int64_t rows, int64_t width, int64_t stride,
               bool is_first);
};

struct ReducerTable {
  Reducer of[kReductions * kTypes];  // By the reduction times kTypes, plus the type.
};

extern const ReducerTable kReducers;

}  // namespace headrace::HEADRACE_ISA

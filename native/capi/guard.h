// Keeps C++ exceptions from crossing into the caller, which may be C, Go or Rust.
#pragma once

#include <type_traits>

#include "capi/values.h"

namespace headrace::capi {

// A function without a status has only stderr.
void report(const char* function, TF_Status* status, TF_Code code, const char* message);

// Reports the exception that is being handled.
void report_thrown(const char* function, TF_Status* status);

// What a function returns when it fails.
template <class R>
R failed() {
  if constexpr (std::is_same_v<R, int> || std::is_same_v<R, int64_t>) {
    return -1;
  } else if constexpr (std::is_same_v<R, const char*>) {
    return "";
  } else {
    return R();
  }
}

// Every exported function that allocates runs its body through this.
template <class F>
auto guarded(const char* function, TF_Status* status, F body) -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    report_thrown(function, status);
    return failed<decltype(body())>();
  }
}

}  // namespace headrace::capi

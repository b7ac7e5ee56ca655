#include "capi/guard.h"

#include <cstdio>
#include <exception>
#include <new>

namespace headrace::capi {

void report(const char* function, TF_Status* status, TF_Code code, const char* message) {
  if (status) return TF_SetStatus(status, code, message);
  std::fprintf(stderr, "%s: %s\n", function, message);
}

void report_thrown(const char* function, TF_Status* status) {
  if (!std::current_exception()) throw;  // Not C++'s: the system is ending this thread.
  try {
    throw;
  } catch (const std::bad_alloc&) {
    report(function, status, TF_RESOURCE_EXHAUSTED, "Out of memory.");
  } catch (const std::exception& error) {
    report(function, status, TF_INTERNAL, error.what());
  } catch (...) {
    report(function, status, TF_INTERNAL, "An unknown C++ exception was thrown.");
  }
}

}  // namespace headrace::capi

// The one thread pool, and per-thread scratch memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace headrace {

// How many threads share a parallel_for, counting the caller.
int thread_count();

// Zero restores the default: the processors that affinity and the container's quota allow.
void set_thread_count(int count);

// This thread's memory for `slot` (0 to 3), aligned to 64 bytes. Growing it loses its contents.
void* scratch(int slot, size_t bytes);

void run_tasks(int64_t tasks, void (*function)(void*, int64_t), void* context);

// Calls `f(task)` for each task, inline if nested or if another thread is using the pool.
// Each thread starts on its own contiguous share, so that equal loops meet warm caches.
template <class F>
void parallel_for(int64_t tasks, F&& f) {
  auto call = [&f](int64_t task) { f(task); };
  if (tasks == 1) return call(0);
  run_tasks(
      tasks, [](void* context, int64_t task) { (*static_cast<decltype(call)*>(context))(task); },
      &call);
}

}  // namespace headrace

#include "pool.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

#include "denormals.h"
#include "processors.h"
#include "sanitizer.h"

namespace headrace {
namespace {

using Clock = std::chrono::steady_clock;
constexpr int kMaxThreads = 256;
// Long enough to bridge the serial gaps of a plan, since waking a thread costs about as much.
constexpr auto kSpinTime = std::chrono::microseconds(200);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Whether `ready` came true within the spin time. Yielding keeps a crowded machine moving.
template <class Ready>
bool spin_until(Ready ready) {
  for (auto start = Clock::now(); Clock::now() - start < kSpinTime; std::this_thread::yield()) {
    for (int i = 0; i < 256; ++i) {
      if (ready()) return true;
      relax();
    }
  }
  return false;
}

class Pool {
 public:
  // False, with nothing done, if a job is running already.
  bool try_run(int threads, int64_t tasks, void (*function)(void*, int64_t), void* context) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    threads = std::min(threads, start_workers(threads - 1) + 1);
    for (int i = 0; i < threads; ++i) {
      shares_[i].next.store(tasks * i / threads, std::memory_order_relaxed);
      shares_[i].end = tasks * (i + 1) / threads;
    }
    function_ = function;
    context_ = context;
    threads_.store(threads, std::memory_order_relaxed);
    open_job_.store(++jobs_);
    if (lowest_sleeper_.load() < threads) wake_workers();
    work(0);
    // All tasks are claimed. A worker that has not joined by now is not waited for.
    open_job_.store(0);
    auto finished = [this] { return joined_.load() == 0; };
    while (!finished() && !spin_until(finished)) continue;
    bool failed = out_of_memory_.load(std::memory_order_relaxed);
    if (failed) out_of_memory_.store(false);
    taken_.store(false, std::memory_order_release);
    if (failed) throw std::bad_alloc();
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  int start_workers(int wanted) {
    if (workers_ >= wanted) return workers_;
    sigset_t all, before;  // Signals belong to Python's threads.
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; workers_ < wanted; ++workers_) std::thread(&Pool::serve, this, workers_ + 1).detach();
    } catch (const std::system_error&) {
      // The system allows no more threads, so those that exist do the work.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return workers_;
  }

  void wake_workers() {
    {
      std::lock_guard<std::mutex> lock(mutex_);
      lowest_sleeper_.store(kMaxThreads);
    }
    wake_.notify_all();
  }

  // Does this thread's share, then helps with the others.
  void work(int self) {
    const int threads = threads_.load(std::memory_order_relaxed);
    try {
      for (int i = 0; i < threads; ++i) {
        Share& share = shares_[(self + i) % threads];
        for (int64_t task; (task = share.next.fetch_add(1)) < share.end;) function_(context_, task);
      }
    } catch (const std::bad_alloc&) {
      out_of_memory_.store(true);
    }
  }

  void serve(int self) {
    FlushDenormals flush;
    uint64_t last = 0, job = 0;
    auto has_job = [&] {
      job = open_job_.load();
      return job != 0 && job != last && self < threads_.load(std::memory_order_relaxed);
    };
    for (;;) {
      if (!spin_until(has_job)) {
        std::unique_lock<std::mutex> lock(mutex_);
        lowest_sleeper_.store(std::min(self, lowest_sleeper_.load()));
        if (!has_job()) wake_.wait(lock);
        continue;  // Spin again even if the job is over: another is likely to follow.
      }
      last = job;
      joined_.fetch_add(1);
      if (open_job_.load() == job) work(self);
      joined_.fetch_sub(1);
    }
  }

  alignas(64) std::atomic<uint64_t> open_job_{0};
  std::atomic<int> threads_{0};
  void (*function_)(void*, int64_t) = nullptr;
  void* context_ = nullptr;
  alignas(64) std::atomic<int> joined_{0};
  alignas(64) std::atomic<bool> taken_{false};
  std::atomic<bool> out_of_memory_{false};
  std::atomic<int> lowest_sleeper_{kMaxThreads};
  uint64_t jobs_ = 0;
  int workers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  Share shares_[kMaxThreads];
};

// Never destroyed, since its threads outlive `main`. A forked child has none, and starts anew.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

std::atomic<int> chosen_threads{0};

int default_threads() {
  const char* setting = std::getenv("HEADRACE_THREADS");
  int count = setting ? std::atoi(setting) : 0;
  return count > 0 ? count : available_processors();
}

struct Scratch {
  void* data = nullptr;
  size_t bytes = 0;
  ~Scratch() { std::free(data); }
};

}  // namespace

int thread_count() {
  if (chosen_threads.load(std::memory_order_relaxed) == 0) set_thread_count(0);
  return chosen_threads.load(std::memory_order_relaxed);
}

void set_thread_count(int count) {
  chosen_threads.store(std::min(count > 0 ? count : default_threads(), kMaxThreads));
}

void* scratch(int slot, size_t bytes) {
  thread_local Scratch slots[4];
  Scratch& own = slots[slot];
  if (bytes > own.bytes || !own.data) {
    std::free(own.data);
    own.bytes = (bytes + bytes / 8 + 4096) & ~size_t{63};
    own.data = std::aligned_alloc(64, own.bytes);
    if (!own.data) throw std::bad_alloc();
  }
  mark_usable(own.data, bytes, own.bytes);
  return own.data;
}

void run_tasks(int64_t tasks, void (*function)(void*, int64_t), void* context) {
  int threads = static_cast<int>(std::min<int64_t>(thread_count(), tasks));
  if (threads > 1 && pool->try_run(threads, tasks, function, context)) return;
  for (int64_t task = 0; task < tasks; ++task) function(context, task);
}

}  // namespace headrace

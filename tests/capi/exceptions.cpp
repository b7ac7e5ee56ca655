// Makes each allocation of a call throw in turn, and checks that the call reports it and returns.
#include <new>
#include <stdexcept>

#include "helpers.h"

namespace {

thread_local int countdown = -1;
TF_Code expected;

// Repeats a call, which returns whether it worked, until it gets past its last allocation.
template <class F>
void sweep(bool has_status, F call) {
  for (int allowed = 0;; ++allowed) {
    countdown = allowed;
    const bool worked = call(), has_thrown = countdown < 0;
    countdown = -1;
    CHECK(worked != has_thrown);
    if (has_status) CHECK(TF_GetCode(s) == (has_thrown ? expected : TF_OK));
    if (!has_thrown) return CHECK(allowed > 0);
  }
}

template <class T>
bool deleted(T* made, void (*destroy)(T*)) {
  destroy(made);
  return made != nullptr;
}

void test_values() {
  const int64_t dims[] = {1, 1};
  sweep(false, [] { return deleted(TF_NewStatus(), TF_DeleteStatus); });
  sweep(false, [] { return deleted(TF_NewBuffer(), TF_DeleteBuffer); });
  sweep(false, [] { return deleted(TF_NewBufferFromString("ab", 2), TF_DeleteBuffer); });
  sweep(false, [&] { return deleted(TF_AllocateTensor(TF_FLOAT, dims, 2, 4), TF_DeleteTensor); });
  sweep(false, [&] {
    int calls = 0;
    auto count = [](void*, size_t, void* arg) { ++*static_cast<int*>(arg); };
    TF_Tensor* tensor = TF_NewTensor(TF_INT32, dims, 2, &calls, 4, count, &calls);
    const bool worked = deleted(tensor, TF_DeleteTensor);
    CHECK(calls == 1);
    return worked;
  });
  TF_Tensor *from = scalar(1), *to = scalar(2);
  sweep(true, [&] {
    TF_TensorBitcastFrom(from, TF_INT32, to, dims, 2, s);
    return TF_NumDims(to) == 2;
  });
  countdown = 0;
  TF_SetStatus(s, TF_ABORTED, "This message is too long to lie within a string object.");
  CHECK(TF_GetCode(s) == TF_ABORTED && countdown < 0);
}

// A run of many tensors, for which the native runtime allocates too.
void test_runs() {
  constexpr int kCount = 40;
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), sums[kCount], last = x;
  for (int i = 0; i < kCount; ++i) {
    char name[16];
    snprintf(name, sizeof name, "sum%d", i);
    last = sums[i] = finish(describe(graph, "Add", name, last, x));
  }
  TF_Session* session = open_session(graph);
  TF_Tensor *input = scalar(1), *outputs[kCount];
  auto run_all = [&] {
    TF_SessionRun(session, nullptr, &x, &input, 1, sums, outputs, kCount, nullptr, 0, nullptr, s);
    bool is_right = true;
    for (int i = 0; i < kCount; ++i) is_right &= take(outputs[i]) == i + 2;
    return is_right;
  };
  for (int i = 0; i < 3; ++i) CHECK(run_all());  // By now it is planned.
  sweep(true, run_all);

  expected = TF_INTERNAL;
  sweep(true, [&] {
    TFE_TensorHandle* handle = TFE_NewTensorHandle(input, s);
    TF_Tensor* copy = TFE_TensorHandleResolve(handle, s);
    TFE_DeleteTensorHandle(handle);
    return take(copy) == 1;
  });
}

}  // namespace

__attribute__((noinline)) void* operator new(size_t bytes) {
  if (countdown >= 0 && countdown-- == 0) {
    if (expected == TF_INTERNAL) throw std::logic_error("broken");
    throw std::bad_alloc();
  }
  return malloc(bytes ? bytes : 1);
}

__attribute__((noinline)) void operator delete(void* data) noexcept { free(data); }
__attribute__((noinline)) void operator delete(void* data, size_t) noexcept { free(data); }

int main() {
  s = TF_NewStatus();
  expected = TF_INTERNAL;
  test_values();
  expected = TF_RESOURCE_EXHAUSTED;
  test_values();
  test_runs();
  CHECK(!TF_AllocateTensor(TF_UINT8, nullptr, 0, size_t{1} << 60));
  printf("%d failures\n", failures);
  return failures != 0;
}

// Statuses, buffers and tensors, which need no Python.
#pragma once

#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
#include "tensorflow/c/c_api_experimental.h"
#pragma GCC visibility pop

struct TF_Status {
  TF_Code code = TF_OK;
  std::string message;
};

struct TF_Tensor {
  TF_DataType dtype;
  std::vector<int64_t> dims;
  std::shared_ptr<void> data;
  size_t length;
};

namespace headrace::capi {

// A tensor of empty strings, which frees whatever they hold when it is deleted.
TF_Tensor* new_string_tensor(const std::vector<int64_t>& dims, size_t count);

// These three are the C functions of like names, but throw if memory runs out.
TF_Tensor* allocate_tensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t length);
TF_Buffer* new_buffer(const void* data, size_t length);
void copy_string(TF_TString* text, const char* data, size_t size);

// Frees what a buffer holds, and gives it a copy of some bytes.
void fill_buffer(TF_Buffer* buffer, const void* data, size_t length);

}  // namespace headrace::capi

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

// Gives a buffer a copy of some bytes.
void fill_buffer(TF_Buffer* buffer, const void* data, size_t length);

}  // namespace headrace::capi

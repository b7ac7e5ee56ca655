#include "capi/values.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "capi/guard.h"

using namespace headrace::capi;

static_assert(sizeof(TF_TString) == 24 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

namespace {

constexpr size_t kAlignment = 64;
constexpr int kTypeBits = 2;

// False if a dimension is negative or the size overflows.
bool bytes_needed(TF_DataType dtype, const int64_t* dims, int num_dims, size_t* bytes) {
  *bytes = dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(dtype);
  for (int i = 0; i < num_dims; ++i) {
    if (dims[i] < 0 || __builtin_mul_overflow(*bytes, dims[i], bytes)) return false;
  }
  return num_dims >= 0;
}

char* copy_with_terminator(const void* data, size_t length) {
  char* copy = length < PTRDIFF_MAX ? static_cast<char*>(std::malloc(length + 1)) : nullptr;
  if (!copy) throw std::bad_alloc();
  if (length) std::memcpy(copy, data, length);
  copy[length] = 0;
  return copy;
}

void release(const TF_Buffer& buffer) {
  if (!buffer.data_deallocator) return;
  buffer.data_deallocator(const_cast<void*>(buffer.data), buffer.length);
}

// The deallocator also runs if this throws.
TF_Tensor* new_tensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
                      size_t length, void (*deallocator)(void*, size_t, void*), void* arg) {
  std::shared_ptr<void> owner(data, [=](void* p) {
    if (deallocator) deallocator(p, length, arg);
  });
  size_t needed;
  if (!bytes_needed(dtype, dims, num_dims, &needed) || length < needed) return nullptr;
  std::vector<int64_t> sizes(dims, dims + num_dims);
  return new TF_Tensor{dtype, std::move(sizes), std::move(owner), length};
}

}  // namespace

TF_Tensor* headrace::capi::allocate_tensor(TF_DataType dtype, const int64_t* dims, int num_dims,
                                           size_t length) {
  void* data;
  if (posix_memalign(&data, kAlignment, std::max<size_t>(length, 1))) throw std::bad_alloc();
  if (dtype == TF_STRING) std::memset(data, 0, length);
  auto deallocator = [](void* p, size_t, void*) { std::free(p); };
  return new_tensor(dtype, dims, num_dims, data, length, deallocator, nullptr);
}

TF_Tensor* headrace::capi::new_string_tensor(const std::vector<int64_t>& dims, size_t count) {
  std::shared_ptr<TF_TString> data(new TF_TString[count](), [count](TF_TString* strings) {
    for (size_t i = 0; i < count; ++i) TF_StringDealloc(strings + i);
    delete[] strings;
  });
  return new TF_Tensor{TF_STRING, dims, data, count * sizeof(TF_TString)};
}

void headrace::capi::fill_buffer(TF_Buffer* buffer, const void* data, size_t length) {
  char* copy = copy_with_terminator(data, length);
  release(*buffer);
  *buffer = {copy, length, [](void* p, size_t) { std::free(p); }};
}

TF_Buffer* headrace::capi::new_buffer(const void* data, size_t length) {
  auto buffer = std::make_unique<TF_Buffer>();
  fill_buffer(buffer.get(), data, length);
  return buffer.release();
}

TF_Status* TF_NewStatus() {
  return guarded(__func__, nullptr, [] { return new TF_Status; });
}

void TF_DeleteStatus(TF_Status* status) { delete status; }
TF_Code TF_GetCode(const TF_Status* status) { return status->code; }
const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  status->code = code;
  try {
    status->message = code != TF_OK && message ? message : "";
  } catch (const std::exception&) {  // The guard reports through here, so the code alone must do.
    status->message.clear();
  }
}

TF_Buffer* TF_NewBuffer() {
  return guarded(__func__, nullptr, [] { return new TF_Buffer{}; });
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }

TF_Buffer* TF_NewBufferFromString(const void* data, size_t length) {
  return guarded(__func__, nullptr, [&] { return new_buffer(data, length); });
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer) release(*buffer);
  delete buffer;
}

size_t TF_DataTypeSize(TF_DataType dtype) {
  static constexpr uint8_t sizes[] = {0, 4, 8,  4, 1, 2, 1, 0, 8, 8, 1, 1, 1, 4, 2, 2,
                                      2, 2, 16, 2, 0, 0, 4, 8, 1, 1, 1, 1, 1, 1, 1};
  return static_cast<size_t>(dtype) < sizeof sizes ? sizes[dtype] : 0;
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
                        size_t length, void (*deallocator)(void*, size_t, void*), void* arg) {
  return guarded(__func__, nullptr,
                 [&] { return new_tensor(dtype, dims, num_dims, data, length, deallocator, arg); });
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t length) {
  return guarded(__func__, nullptr, [&] { return allocate_tensor(dtype, dims, num_dims, length); });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }
TF_DataType TF_TensorType(const TF_Tensor* tensor) { return tensor->dtype; }
int TF_NumDims(const TF_Tensor* tensor) { return static_cast<int>(tensor->dims.size()); }
size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor->length; }
void* TF_TensorData(const TF_Tensor* tensor) { return tensor->data.get(); }

int64_t TF_Dim(const TF_Tensor* tensor, int index) {
  return index >= 0 && index < TF_NumDims(tensor) ? tensor->dims[index] : -1;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) {
  int64_t count = 1;
  for (int64_t size : tensor->dims) count *= size;
  return count;
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to,
                          const int64_t* dims, int num_dims, TF_Status* status) {
  size_t needed, size = TF_DataTypeSize(from->dtype);
  if (!size || !TF_DataTypeSize(dtype) || !bytes_needed(dtype, dims, num_dims, &needed) ||
      needed != size * TF_TensorElementCount(from)) {
    return TF_SetStatus(status, TF_INVALID_ARGUMENT,
                        "A bitcast needs two numeric tensors with the same number of bytes.");
  }
  guarded(__func__, status, [&] {
    *to = {dtype, {dims, dims + num_dims}, from->data, needed};
    TF_SetStatus(status, TF_OK, "");
  });
}

void TF_StringInit(TF_TString* text) { std::memset(text, 0, sizeof *text); }

TF_TString_Type TF_StringGetType(const TF_TString* text) {
  return static_cast<TF_TString_Type>(text->u.smll.size & ((1 << kTypeBits) - 1));
}

void TF_StringDealloc(TF_TString* text) {
  if (TF_StringGetType(text) == TF_TSTR_LARGE) std::free(text->u.large.ptr);
  TF_StringInit(text);
}

void headrace::capi::copy_string(TF_TString* text, const char* data, size_t size) {
  TF_TString copy;
  TF_StringInit(&copy);
  if (size < sizeof copy.u.smll.str) {
    copy.u.smll.size = static_cast<uint8_t>(size << kTypeBits);
    std::copy_n(data, size, copy.u.smll.str);
  } else {
    copy.u.large = {size << kTypeBits | TF_TSTR_LARGE, size, copy_with_terminator(data, size)};
  }
  TF_StringDealloc(text);
  *text = copy;
}

void TF_StringCopy(TF_TString* text, const char* data, size_t size) {
  guarded(__func__, nullptr, [&] { copy_string(text, data, size); });
}

void TF_StringAssignView(TF_TString* text, const char* data, size_t size) {
  TF_StringDealloc(text);
  text->u.view = {size << kTypeBits | TF_TSTR_VIEW, data};
}

size_t TF_StringGetSize(const TF_TString* text) {
  TF_TString_Type type = TF_StringGetType(text);
  if (type == TF_TSTR_SMALL) return text->u.smll.size >> kTypeBits;
  return (type == TF_TSTR_OFFSET ? text->u.offset.size : text->u.large.size) >> kTypeBits;
}

const char* TF_StringGetDataPointer(const TF_TString* text) {
  switch (TF_StringGetType(text)) {
    case TF_TSTR_SMALL:
      return text->u.smll.str;
    case TF_TSTR_LARGE:
      return text->u.large.ptr;
    case TF_TSTR_OFFSET:
      return reinterpret_cast<const char*>(text) + text->u.offset.offset;
    default:
      return text->u.view.ptr;
  }
}

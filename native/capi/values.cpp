#include "capi/values.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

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
  char* copy = static_cast<char*>(std::malloc(length + 1));
  if (!copy) std::abort();  // The callers have no way to report it.
  if (length) std::memcpy(copy, data, length);
  copy[length] = 0;
  return copy;
}

}  // namespace

TF_Tensor* headrace::capi::new_string_tensor(const std::vector<int64_t>& dims, size_t count) {
  std::shared_ptr<TF_TString> data(new TF_TString[count](), [count](TF_TString* strings) {
    for (size_t i = 0; i < count; ++i) TF_StringDealloc(strings + i);
    delete[] strings;
  });
  return new TF_Tensor{TF_STRING, dims, data, count * sizeof(TF_TString)};
}

void headrace::capi::fill_buffer(TF_Buffer* buffer, const void* data, size_t length) {
  *buffer = {copy_with_terminator(data, length), length, [](void* p, size_t) { std::free(p); }};
}

TF_Status* TF_NewStatus() { return new TF_Status; }
void TF_DeleteStatus(TF_Status* status) { delete status; }
TF_Code TF_GetCode(const TF_Status* status) { return status->code; }
const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  status->code = code;
  status->message = code != TF_OK && message ? message : "";
}

TF_Buffer* TF_NewBuffer() { return new TF_Buffer{}; }
TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }

TF_Buffer* TF_NewBufferFromString(const void* data, size_t length) {
  TF_Buffer* buffer = TF_NewBuffer();
  headrace::capi::fill_buffer(buffer, data, length);
  return buffer;
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer && buffer->data_deallocator) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

size_t TF_DataTypeSize(TF_DataType dtype) {
  static constexpr uint8_t sizes[] = {0, 4, 8,  4, 1, 2, 1, 0, 8, 8, 1, 1, 1, 4, 2, 2,
                                      2, 2, 16, 2, 0, 0, 4, 8, 1, 1, 1, 1, 1, 1, 1};
  return static_cast<size_t>(dtype) < sizeof sizes ? sizes[dtype] : 0;
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
                        size_t length, void (*deallocator)(void*, size_t, void*), void* arg) {
  std::shared_ptr<void> owner(data, [=](void* p) {
    if (deallocator) deallocator(p, length, arg);
  });
  size_t needed;
  if (!bytes_needed(dtype, dims, num_dims, &needed) || length < needed) return nullptr;
  return new TF_Tensor{dtype, {dims, dims + num_dims}, std::move(owner), length};
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t length) {
  void* data;
  if (posix_memalign(&data, kAlignment, std::max<size_t>(length, 1))) return nullptr;
  if (dtype == TF_STRING) std::memset(data, 0, length);
  auto release = [](void* p, size_t, void*) { std::free(p); };
  return TF_NewTensor(dtype, dims, num_dims, data, length, release, nullptr);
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
  *to = {dtype, {dims, dims + num_dims}, from->data, needed};
  TF_SetStatus(status, TF_OK, "");
}

void TF_StringInit(TF_TString* text) { std::memset(text, 0, sizeof *text); }

TF_TString_Type TF_StringGetType(const TF_TString* text) {
  return static_cast<TF_TString_Type>(text->u.smll.size & ((1 << kTypeBits) - 1));
}

void TF_StringDealloc(TF_TString* text) {
  if (TF_StringGetType(text) == TF_TSTR_LARGE) std::free(text->u.large.ptr);
  TF_StringInit(text);
}

void TF_StringCopy(TF_TString* text, const char* data, size_t size) {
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

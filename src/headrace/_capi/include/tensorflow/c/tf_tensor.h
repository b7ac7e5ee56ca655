/* Dense arrays in row-major order. */
#ifndef HEADRACE_TF_TENSOR_H_
#define HEADRACE_TF_TENSOR_H_

#include <stdbool.h>
#include <stdint.h>
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TF_Tensor TF_Tensor;

/* Uses the caller's memory. `deallocator` runs once, at once if the result is NULL. */
TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
    size_t length, void (*deallocator)(void* data, size_t length, void* arg), void* arg);
TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t length);
void TF_DeleteTensor(TF_Tensor* tensor);
TF_DataType TF_TensorType(const TF_Tensor* tensor);
int TF_NumDims(const TF_Tensor* tensor);
int64_t TF_Dim(const TF_Tensor* tensor, int index);
size_t TF_TensorByteSize(const TF_Tensor* tensor);
void* TF_TensorData(const TF_Tensor* tensor);
int64_t TF_TensorElementCount(const TF_Tensor* tensor);
/* Makes `to` share the memory of `from`, under another type and shape. */
void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to,
    const int64_t* dims, int num_dims, TF_Status* status);

#ifdef __cplusplus
}
#endif
#endif

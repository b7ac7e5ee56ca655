/* Ops that run at once. */
#ifndef HEADRACE_EAGER_C_API_H_
#define HEADRACE_EAGER_C_API_H_

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TFE_Context TFE_Context;
typedef struct TFE_ContextOptions TFE_ContextOptions;
typedef struct TFE_Op TFE_Op;
typedef struct TFE_TensorHandle TFE_TensorHandle;

TFE_ContextOptions* TFE_NewContextOptions(void);
void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto /* [length] */,
    size_t length, TF_Status* status);
void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char enable);
void TFE_DeleteContextOptions(TFE_ContextOptions* options /* taken */);
TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status);
void TFE_DeleteContext(TFE_Context* context /* taken */);
TF_DeviceList* TFE_ContextListDevices(TFE_Context* context, TF_Status* status);
void TFE_ContextClearCaches(TFE_Context* context);

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status);
void TFE_DeleteTensorHandle(TFE_TensorHandle* handle /* taken */);
TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle);
int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status);
int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status);
int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int index, TF_Status* status);
const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status);
const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status);
TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status);
TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle, TFE_Context* context,
    const char* device, TF_Status* status);
TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status);

TFE_Op* TFE_NewOp(TFE_Context* context, const char* op_type, TF_Status* status);
void TFE_DeleteOp(TFE_Op* op /* taken */);
const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status);
TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status);
void TFE_OpSetDevice(TFE_Op* op, const char* device, TF_Status* status);
const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status);
void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* handle, TF_Status* status);
void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs /* [n] */, int n, TF_Status* status);
void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value /* [length] */,
    size_t length);
void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values /* [n] */,
    const size_t* lengths /* [n] */, int n);
void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value);
void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values /* [n] */, int n);
void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value);
void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values /* [n] */, int n);
void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value);
void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values /* [n] */,
    int n);
void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value);
void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values /* [n] */,
    int n);
void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims /* [num_dims] */,
    int num_dims, TF_Status* status);
void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims /* [n] */,
    const int* num_dims /* [n] */, int n, TF_Status* status);
void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value, TF_Status* status);
/* `count` gives the room in `results`, and is set to the number written. */
void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* count /* updated */,
    TF_Status* status);

#ifdef __cplusplus
}
#endif
#endif

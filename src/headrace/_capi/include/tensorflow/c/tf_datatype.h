/* Element types. */
#ifndef HEADRACE_TF_DATATYPE_H_
#define HEADRACE_TF_DATATYPE_H_

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TF_DataType {
  TF_FLOAT = 1, TF_DOUBLE, TF_INT32, TF_UINT8, TF_INT16, TF_INT8, TF_STRING, TF_COMPLEX64,
  TF_INT64, TF_BOOL, TF_QINT8, TF_QUINT8, TF_QINT32, TF_BFLOAT16, TF_QINT16, TF_QUINT16, TF_UINT16,
  TF_COMPLEX128, TF_HALF, TF_RESOURCE, TF_VARIANT, TF_UINT32, TF_UINT64, TF_FLOAT8_E5M2,
  TF_FLOAT8_E4M3FN, TF_INT4 = 29, TF_UINT4, TF_COMPLEX = TF_COMPLEX64
} TF_DataType;

/* Bytes per element, or 0 for strings, resources and variants. */
size_t TF_DataTypeSize(TF_DataType dtype);

#ifdef __cplusplus
}
#endif
#endif

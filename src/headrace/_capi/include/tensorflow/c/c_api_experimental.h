/* Calls outside the stable API. */
#ifndef HEADRACE_C_API_EXPERIMENTAL_H_
#define HEADRACE_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A hint: every run is compiled. */
void TF_EnableXLACompilation(TF_SessionOptions* options, unsigned char enable);

/* Device plug-ins cannot be loaded: the status is TF_UNIMPLEMENTED. */
TF_Library* TF_LoadPluggableDeviceLibrary(const char* path, TF_Status* status);
void TF_DeletePluggableDeviceLibraryHandle(TF_Library* library /* taken */);

#ifdef __cplusplus
}
#endif
#endif

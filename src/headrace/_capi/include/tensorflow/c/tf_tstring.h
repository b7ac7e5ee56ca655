/* The 24-byte element of a TF_STRING tensor. */
#ifndef HEADRACE_TF_TSTRING_H_
#define HEADRACE_TF_TSTRING_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum TF_TString_Type {
  TF_TSTR_SMALL, TF_TSTR_LARGE, TF_TSTR_OFFSET, TF_TSTR_VIEW
} TF_TString_Type;

/* The lowest two bits of `size` hold the type, and the others the length. */
typedef struct TF_TString {
  union {
    struct { uint8_t size; char str[23]; } smll;
    struct { size_t size; size_t cap; char* ptr; } large;
    struct { uint32_t size; uint32_t offset; uint32_t count; } offset;
    struct { size_t size; const char* ptr; } view;
  } u;
} TF_TString;

void TF_StringInit(TF_TString* text);
void TF_StringCopy(TF_TString* text, const char* data, size_t size);
void TF_StringAssignView(TF_TString* text, const char* data, size_t size);
const char* TF_StringGetDataPointer(const TF_TString* text);
TF_TString_Type TF_StringGetType(const TF_TString* text);
size_t TF_StringGetSize(const TF_TString* text);
void TF_StringDealloc(TF_TString* text);

static inline void TF_TString_Init(TF_TString* text) { TF_StringInit(text); }
static inline void TF_TString_Copy(TF_TString* text, const char* data, size_t size) {
  TF_StringCopy(text, data, size);
}
static inline void TF_TString_AssignView(TF_TString* text, const char* data, size_t size) {
  TF_StringAssignView(text, data, size);
}
static inline const char* TF_TString_GetDataPointer(const TF_TString* text) {
  return TF_StringGetDataPointer(text);
}
static inline size_t TF_TString_GetSize(const TF_TString* text) { return TF_StringGetSize(text); }
static inline void TF_TString_Dealloc(TF_TString* text) { TF_StringDealloc(text); }

#ifdef __cplusplus
}
#endif
#endif

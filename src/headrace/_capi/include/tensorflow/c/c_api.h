/* Graphs, functions and sessions. */
#ifndef HEADRACE_C_API_H_
#define HEADRACE_C_API_H_

#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A note after a parameter gives an array's length as [n], says that the call frees an object
 * (taken), or that it both reads and writes a number (updated). The build reads these notes. */

typedef struct TF_DeviceList TF_DeviceList;
typedef struct TF_Function TF_Function;
typedef struct TF_FunctionOptions TF_FunctionOptions;
typedef struct TF_Graph TF_Graph;
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;
typedef struct TF_Library TF_Library;
typedef struct TF_Operation TF_Operation;
typedef struct TF_OperationDescription TF_OperationDescription;
typedef struct TF_Session TF_Session;
typedef struct TF_SessionOptions TF_SessionOptions;

typedef struct TF_Input { TF_Operation* oper; int index; } TF_Input;
typedef struct TF_Output { TF_Operation* oper; int index; } TF_Output;

typedef enum TF_AttrType {
  TF_ATTR_STRING, TF_ATTR_INT, TF_ATTR_FLOAT, TF_ATTR_BOOL, TF_ATTR_TYPE, TF_ATTR_SHAPE,
  TF_ATTR_TENSOR, TF_ATTR_PLACEHOLDER, TF_ATTR_FUNC
} TF_AttrType;

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  int64_t list_size;
  TF_AttrType type;
  int64_t total_size; /* The bytes of strings or the dimensions of shapes, and otherwise -1. */
} TF_AttrMetadata;

/* Build the two graphs, then set `cond_output`, `body_outputs` and `name`. */
typedef struct TF_WhileParams {
  int ninputs;
  TF_Graph* cond_graph;
  const TF_Output* cond_inputs;
  TF_Output cond_output;
  TF_Graph* body_graph;
  const TF_Output* body_inputs;
  TF_Output* body_outputs;
  const char* name;
} TF_WhileParams;

const char* TF_Version(void);

/* Graphs. A graph owns its operations, and lives as long as its sessions do. */
TF_Graph* TF_NewGraph(void);
void TF_DeleteGraph(TF_Graph* graph /* taken */);
TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);
TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position /* updated */);
int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);
void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
    TF_Status* status);
void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims /* [num_dims] */,
    int num_dims, TF_Status* status);
void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* out, TF_Status* status);
void TF_GraphGetOpDef(TF_Graph* graph, const char* name, TF_Buffer* out, TF_Status* status);
void TF_GraphVersions(TF_Graph* graph, TF_Buffer* out, TF_Status* status);
unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
    TF_Status* status);

/* Adding an operation. Mistakes are reported by TF_FinishOperation. */
TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type, const char* name);
void TF_SetDevice(TF_OperationDescription* desc, const char* device);
void TF_AddInput(TF_OperationDescription* desc, TF_Output input);
void TF_AddInputList(TF_OperationDescription* desc, const TF_Output* inputs /* [n] */, int n);
void TF_AddControlInput(TF_OperationDescription* desc, TF_Operation* oper);
void TF_ColocateWith(TF_OperationDescription* desc, TF_Operation* oper);
void TF_SetAttrString(TF_OperationDescription* desc, const char* name,
    const void* value /* [length] */, size_t length);
void TF_SetAttrStringList(TF_OperationDescription* desc, const char* name,
    const void* const* values /* [n] */, const size_t* lengths /* [n] */, int n);
void TF_SetAttrInt(TF_OperationDescription* desc, const char* name, int64_t value);
void TF_SetAttrIntList(TF_OperationDescription* desc, const char* name,
    const int64_t* values /* [n] */, int n);
void TF_SetAttrFloat(TF_OperationDescription* desc, const char* name, float value);
void TF_SetAttrFloatList(TF_OperationDescription* desc, const char* name,
    const float* values /* [n] */, int n);
void TF_SetAttrBool(TF_OperationDescription* desc, const char* name, unsigned char value);
void TF_SetAttrBoolList(TF_OperationDescription* desc, const char* name,
    const unsigned char* values /* [n] */, int n);
void TF_SetAttrType(TF_OperationDescription* desc, const char* name, TF_DataType value);
void TF_SetAttrTypeList(TF_OperationDescription* desc, const char* name,
    const TF_DataType* values /* [n] */, int n);
void TF_SetAttrFuncName(TF_OperationDescription* desc, const char* name,
    const char* value /* [length] */, size_t length);
void TF_SetAttrShape(TF_OperationDescription* desc, const char* name,
    const int64_t* dims /* [num_dims] */, int num_dims);
void TF_SetAttrShapeList(TF_OperationDescription* desc, const char* name,
    const int64_t* const* dims /* [n] */, const int* num_dims /* [n] */, int n);
void TF_SetAttrTensorShapeProto(TF_OperationDescription* desc, const char* name,
    const void* proto /* [length] */, size_t length, TF_Status* status);
void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* desc, const char* name,
    const void* const* protos /* [n] */, const size_t* lengths /* [n] */, int n, TF_Status* status);
void TF_SetAttrTensor(TF_OperationDescription* desc, const char* name, TF_Tensor* value,
    TF_Status* status);
void TF_SetAttrTensorList(TF_OperationDescription* desc, const char* name,
    TF_Tensor* const* values /* [n] */, int n, TF_Status* status);
void TF_SetAttrValueProto(TF_OperationDescription* desc, const char* name,
    const void* proto /* [length] */, size_t length, TF_Status* status);
TF_Operation* TF_FinishOperation(TF_OperationDescription* desc /* taken */, TF_Status* status);

/* Inspecting an operation. */
const char* TF_OperationName(TF_Operation* oper);
const char* TF_OperationOpType(TF_Operation* oper);
const char* TF_OperationDevice(TF_Operation* oper);
int TF_OperationNumOutputs(TF_Operation* oper);
TF_DataType TF_OperationOutputType(TF_Output output);
int TF_OperationOutputListLength(TF_Operation* oper, const char* name, TF_Status* status);
int TF_OperationNumInputs(TF_Operation* oper);
TF_DataType TF_OperationInputType(TF_Input input);
int TF_OperationInputListLength(TF_Operation* oper, const char* name, TF_Status* status);
TF_Output TF_OperationInput(TF_Input input);
int TF_OperationOutputNumConsumers(TF_Output output);
int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int limit);
int TF_OperationNumControlInputs(TF_Operation* oper);
int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** opers, int limit);
int TF_OperationNumControlOutputs(TF_Operation* oper);
int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** opers, int limit);
void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* out, TF_Status* status);
TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* name,
    TF_Status* status);
void TF_OperationGetAttrString(TF_Operation* oper, const char* name, void* value, size_t limit,
    TF_Status* status);
void TF_OperationGetAttrStringList(TF_Operation* oper, const char* name, void** values,
    size_t* lengths, int limit, void* storage, size_t storage_size, TF_Status* status);
void TF_OperationGetAttrInt(TF_Operation* oper, const char* name, int64_t* value,
    TF_Status* status);
void TF_OperationGetAttrIntList(TF_Operation* oper, const char* name, int64_t* values, int limit,
    TF_Status* status);
void TF_OperationGetAttrFloat(TF_Operation* oper, const char* name, float* value,
    TF_Status* status);
void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* name, float* values, int limit,
    TF_Status* status);
void TF_OperationGetAttrBool(TF_Operation* oper, const char* name, unsigned char* value,
    TF_Status* status);
void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* name, unsigned char* values,
    int limit, TF_Status* status);
void TF_OperationGetAttrType(TF_Operation* oper, const char* name, TF_DataType* value,
    TF_Status* status);
void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* name, TF_DataType* values,
    int limit, TF_Status* status);
void TF_OperationGetAttrShape(TF_Operation* oper, const char* name, int64_t* dims, int limit,
    TF_Status* status);
void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* name, int64_t** dims,
    int* num_dims, int limit, int64_t* storage, int storage_size, TF_Status* status);
void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* name, TF_Buffer* out,
    TF_Status* status);
void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* name,
    TF_Buffer** values, int limit, TF_Status* status);
void TF_OperationGetAttrTensor(TF_Operation* oper, const char* name, TF_Tensor** value,
    TF_Status* status);
void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* name, TF_Tensor** values,
    int limit, TF_Status* status);
void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* name, TF_Buffer* out,
    TF_Status* status);

/* Importing a GraphDef. */
TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options /* taken */);
void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix);
void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
    const char* device);
void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options,
    unsigned char enable);
void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
    unsigned char enable);
void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name,
    int index, TF_Output replacement);
void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options,
    const char* name, TF_Operation* replacement);
void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
    TF_Operation* oper);
void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name,
    int index);
int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options);
void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
    const char* name);
int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options);
void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
    const TF_ImportGraphDefOptions* options, TF_Status* status);
void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
    const TF_ImportGraphDefOptions* options, TF_Output* outputs, int n, TF_Status* status);
TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph,
    const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options, TF_Status* status);
void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* n,
    TF_Output** outputs);
void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* n,
    TF_Operation*** opers);
void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results, int* n,
    const char*** names, int** indexes);
void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results /* taken */);

/* Functions. With `num_opers` at -1, the body is the whole graph. */
TF_Function* TF_GraphToFunction(const TF_Graph* graph, const char* name, unsigned char append_hash,
    int num_opers, const TF_Operation* const* opers /* [num_opers] */, int ninputs,
    const TF_Output* inputs /* [ninputs] */, int noutputs,
    const TF_Output* outputs /* [noutputs] */, const char* const* output_names /* [noutputs] */,
    const TF_FunctionOptions* options, const char* description, TF_Status* status);
const char* TF_FunctionName(TF_Function* function);
void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* out, TF_Status* status);
TF_Function* TF_FunctionImportFunctionDef(const void* proto /* [length] */, size_t length,
    TF_Status* status);
void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name,
    const void* proto /* [length] */, size_t length, TF_Status* status);
void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name, TF_Buffer* out,
    TF_Status* status);
void TF_DeleteFunction(TF_Function* function /* taken */);
void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function, const TF_Function* gradient,
    TF_Status* status);
int TF_GraphNumFunctions(TF_Graph* graph);
int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int limit, TF_Status* status);

/* Gradients and loops. `dx` may be NULL, which stands for ones. */
void TF_AddGradients(TF_Graph* graph, TF_Output* y /* [ny] */, int ny, TF_Output* x /* [nx] */,
    int nx, TF_Output* dx /* [ny] */, TF_Status* status, TF_Output* dy);
void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* y /* [ny] */, int ny,
    TF_Output* x /* [nx] */, int nx, TF_Output* dx /* [ny] */, TF_Status* status, TF_Output* dy);
TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* inputs /* [n] */, int n, TF_Status* status);
void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs);
void TF_AbortWhile(const TF_WhileParams* params);

/* Sessions. The caller keeps the tensors that it feeds, and deletes those that it gets. */
TF_SessionOptions* TF_NewSessionOptions(void);
void TF_SetTarget(TF_SessionOptions* options, const char* target);
void TF_SetConfig(TF_SessionOptions* options, const void* proto /* [length] */, size_t length,
    TF_Status* status);
void TF_DeleteSessionOptions(TF_SessionOptions* options /* taken */);
TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status);
TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
    const TF_Buffer* run_options, const char* folder, const char* const* tags /* [ntags] */,
    int ntags, TF_Graph* graph, TF_Buffer* meta_graph_def, TF_Status* status);
void TF_CloseSession(TF_Session* session, TF_Status* status);
void TF_DeleteSession(TF_Session* session /* taken */, TF_Status* status);
void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options,
    const TF_Output* inputs /* [ninputs] */, TF_Tensor* const* input_values /* [ninputs] */,
    int ninputs, const TF_Output* outputs /* [noutputs] */, TF_Tensor** output_values, int noutputs,
    const TF_Operation* const* targets /* [ntargets] */, int ntargets, TF_Buffer* run_metadata,
    TF_Status* status);
void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs /* [ninputs] */, int ninputs,
    const TF_Output* outputs /* [noutputs] */, int noutputs,
    const TF_Operation* const* targets /* [ntargets] */, int ntargets, const char** handle,
    TF_Status* status);
void TF_SessionPRun(TF_Session* session, const char* handle,
    const TF_Output* inputs /* [ninputs] */, TF_Tensor* const* input_values /* [ninputs] */,
    int ninputs, const TF_Output* outputs /* [noutputs] */, TF_Tensor** output_values, int noutputs,
    const TF_Operation* const* targets /* [ntargets] */, int ntargets, TF_Status* status);
void TF_DeletePRunHandle(const char* handle);

/* Devices, ops and kernels. */
TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
void TF_DeleteDeviceList(TF_DeviceList* list /* taken */);
int TF_DeviceListCount(const TF_DeviceList* list);
const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status);
const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status);
int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status);
uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status);
TF_Buffer* TF_GetAllOpList(void);
TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status);
TF_Buffer* TF_GetRegisteredKernelsForOp(const char* name, TF_Status* status);

/* Kernel plug-ins cannot be loaded: the status is TF_UNIMPLEMENTED. */
TF_Library* TF_LoadLibrary(const char* path, TF_Status* status);
TF_Buffer TF_GetOpList(TF_Library* library);
void TF_DeleteLibraryHandle(TF_Library* library /* taken */);

#ifdef __cplusplus
}
#endif
#endif

/* What the C tests share. It uses only the public C API, so it also builds against TensorFlow. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api.h"

static TF_Status* s;
static int failures;

static inline void check(int passed, const char* text, int line) {
  if (passed) return;
  printf("line %d: %s; status %d: %s\n", line, text, TF_GetCode(s), TF_Message(s));
  fflush(stdout);
  ++failures;
}

#define CHECK(condition) check((condition) != 0, #condition, __LINE__)
#define FAILS(call, code) ((void)(call), check(TF_GetCode(s) == (code), #call, __LINE__))
#define OK(call) FAILS(call, TF_OK)
#define SAME(a, b) CHECK(strcmp(a, b) == 0)

static inline TF_Output out(TF_Operation* oper) {
  TF_Output first = {oper, 0};
  return first;
}

static inline TF_Tensor* scalar(float value) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return tensor;
}

/* The first element of a tensor, which is then deleted. */
static inline float take(TF_Tensor* tensor) {
  float value = tensor ? *(float*)TF_TensorData(tensor) : -1;
  TF_DeleteTensor(tensor);
  return value;
}

static inline TF_Output finish(TF_OperationDescription* desc) {
  TF_Operation* oper;
  OK(oper = TF_FinishOperation(desc, s));
  return out(oper);
}

static inline TF_Output placeholder(TF_Graph* graph, const char* name, TF_DataType dtype) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(desc, "dtype", dtype);
  return finish(desc);
}

static inline TF_Output constant(TF_Graph* graph, const char* name, float value) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "Const", name);
  TF_Tensor* tensor = scalar(value);
  OK(TF_SetAttrTensor(desc, "value", tensor, s));
  TF_DeleteTensor(tensor);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  return finish(desc);
}

static inline TF_OperationDescription* describe(TF_Graph* graph, const char* type, const char* name,
                                                TF_Output a, TF_Output b) {
  TF_OperationDescription* desc = TF_NewOperation(graph, type, name);
  TF_AddInput(desc, a);
  TF_AddInput(desc, b);
  return desc;
}

static inline TF_Output binary(TF_Graph* graph, const char* type, TF_Output a, TF_Output b) {
  return finish(describe(graph, type, type, a, b));
}

static inline TF_Session* open_session_with(TF_Graph* graph, const char* config) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session;
  TF_EnableXLACompilation(options, 0);
  OK(TF_SetConfig(options, config, strlen(config), s));
  OK(session = TF_NewSession(graph, options, s));
  TF_DeleteSessionOptions(options);
  return session;
}

static inline TF_Session* open_session(TF_Graph* graph) { return open_session_with(graph, ""); }

static inline float run(TF_Session* session, TF_Output x, float value, TF_Output y, TF_Status* s) {
  TF_Tensor *input = scalar(value), *output = NULL;
  TF_SessionRun(session, NULL, &x, &input, 1, &y, &output, 1, NULL, 0, NULL, s);
  TF_DeleteTensor(input);
  return take(output);
}

/* Runs a graph once, and deletes it. */
static inline void check_graph(TF_Graph* graph, TF_Output x, float input, TF_Output y, float want) {
  /* A ConfigProto with disable_meta_optimizer: TensorFlow's optimizer breaks the tested loop. */
  TF_Session* session = open_session_with(graph, "\x52\x05\x52\x03\x98\x01\x01");
  TF_DeleteGraph(graph);
  CHECK(run(session, x, input, y, s) == want);
  OK(TF_CloseSession(session, s));
  OK(TF_DeleteSession(session, s));
}

/* Tests of each group of the C API. The same source passes against TensorFlow's library,
 * without HEADRACE_DIFFERENCES. */
#include <pthread.h>

#include "helpers.h"

static void count_call(void* data, size_t length, void* calls) {
  (void)data, (void)length;
  ++*(int*)calls;
}

static void test_values(void) {
  _Alignas(64) static float data[6];
  int64_t dims[] = {2, 3}, flat[] = {24};
  int calls = 0;
  TF_SetStatus(s, TF_ABORTED, "stop");
  SAME(TF_Message(s), "stop");
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, dims, 2, data, sizeof data, count_call, &calls);
  CHECK(TF_TensorData(tensor) == data && TF_Dim(tensor, 1) == 3 && TF_NumDims(tensor) == 2);
  TF_Tensor* view = scalar(0);
  FAILS(TF_TensorBitcastFrom(tensor, TF_FLOAT, view, flat, 1, s), TF_INVALID_ARGUMENT);
  OK(TF_TensorBitcastFrom(tensor, TF_UINT8, view, flat, 1, s));
  TF_DeleteTensor(tensor);
  CHECK(calls == 0 && TF_TensorData(view) == data);
  TF_DeleteTensor(view);
  CHECK(calls == 1);
  CHECK(!TF_NewTensor(TF_FLOAT, dims, 2, data, 4, count_call, &calls) && calls == 2);
  CHECK(TF_DataTypeSize(TF_COMPLEX128) == 16 && TF_DataTypeSize(TF_UINT64) == 8);
  CHECK(TF_Version()[0] == '2');
  TF_DeleteGraph(NULL);
}

static void test_strings(void) {
  const char* texts[] = {"short", "a string that is too long to lie inside its element"};
  int64_t count = 2;
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_STRING), y = binary(graph, "Add", x, x);
  TF_Tensor *input = TF_AllocateTensor(TF_STRING, &count, 1, 2 * sizeof(TF_TString)), *output;
  TF_TString* strings = TF_TensorData(input);
  for (int i = 0; i < 2; ++i) {
    TF_TString_Init(strings + i);
    TF_TString_Copy(strings + i, texts[i], strlen(texts[i]));
  }
  TF_Session* session = open_session(graph);
  OK(TF_SessionRun(session, NULL, &x, &input, 1, &y, &output, 1, NULL, 0, NULL, s));
  for (int i = 0; i < 2; ++i) {
    TF_TString* twice = (TF_TString*)TF_TensorData(output) + i;
    size_t size = strlen(texts[i]);
    CHECK(TF_TString_GetSize(twice) == 2 * size);
    CHECK(!memcmp(TF_TString_GetDataPointer(twice) + size, texts[i], size));
    TF_TString_Dealloc(strings + i);
  }
  TF_DeleteTensor(input);
  TF_DeleteTensor(output);
  TF_DeleteSession(session, s);
  TF_DeleteGraph(graph);
}

static void test_building(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), two = constant(graph, "two", 2);
  TF_Output n = placeholder(graph, "n", TF_INT32), terms[] = {x, two, x};
  TF_Operation *first = finish(TF_NewOperation(graph, "NoOp", "first")).oper, *found;
  TF_OperationDescription* desc = TF_NewOperation(graph, "AddN", "sum");
  TF_AddInputList(desc, terms, 3);
  TF_AddControlInput(desc, first);
  TF_SetDevice(desc, "/device:CPU:0");
  TF_Output sum = finish(desc);
  SAME(TF_OperationOpType(sum.oper), "AddN");
  SAME(TF_OperationDevice(sum.oper), "/device:CPU:0");
  CHECK(TF_OperationInputListLength(sum.oper, "inputs", s) == 3);
  CHECK(TF_OperationInput((TF_Input){sum.oper, 1}).oper == two.oper);
  CHECK(TF_OperationOutputType(sum) == TF_FLOAT && TF_OperationOutputNumConsumers(x) == 2);
  TF_Input consumer;
  CHECK(TF_OperationOutputConsumers(two, &consumer, 1) == 1 && consumer.index == 1);
  CHECK(TF_OperationGetControlOutputs(first, &found, 1) == 1 && found == sum.oper);

  FAILS(TF_FinishOperation(describe(graph, "Mul", "bad", x, n), s), TF_INVALID_ARGUMENT);
  FAILS(TF_FinishOperation(describe(graph, "Mul", "sum", x, x), s), TF_INVALID_ARGUMENT);
  FAILS(TF_FinishOperation(TF_NewOperation(graph, "Unheard", "bad"), s), TF_INVALID_ARGUMENT);
  FAILS(TF_FinishOperation(TF_NewOperation(graph, "Placeholder", "bad"), s), TF_INVALID_ARGUMENT);
  size_t position = 0, count = 0;
  while (TF_GraphNextOperation(graph, &position)) ++count;
  CHECK(count == 5 && !TF_GraphOperationByName(graph, "bad"));

  int64_t dims[] = {-1, 3}, got[2];
  CHECK(TF_GraphGetTensorNumDims(graph, n, s) == -1);
  OK(TF_GraphSetTensorShape(graph, n, dims, 2, s));
  OK(TF_GraphGetTensorShape(graph, n, got, 2, s));
  CHECK(got[0] == -1 && got[1] == 3);
  FAILS(TF_GraphSetTensorShape(graph, n, dims, 1, s), TF_INVALID_ARGUMENT);
  TF_Tensor* value;
  CHECK(TF_TryEvaluateConstant(graph, two, &value, s) && take(value) == 2);
  OK(TF_OperationGetAttrTensor(two.oper, "value", &value, s));
  CHECK(take(value) == 2);
  TF_Buffer* buffer = TF_NewBuffer();
  OK(TF_OperationToNodeDef(sum.oper, buffer, s));
  CHECK(!memcmp(buffer->data, "\n\3sum", 5));
  TF_DeleteBuffer(buffer);
  check_graph(graph, x, 3, sum, 8);
}

static void test_attributes(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "node");
  TF_DataType types[] = {TF_FLOAT, TF_INT64}, got_types[2];
  int64_t matrix[] = {2, 3}, number, storage[2], *got_dims[2];
  const int64_t* shapes[] = {matrix, NULL};
  int ranks[] = {2, 0}, got_ranks[2];
  const void* words[] = {"ab", "cde"};
  size_t lengths[] = {2, 3}, got_lengths[2];
  char text[8] = "";
  void* got_words[2];
  float real;
  unsigned char flag;
  TF_SetAttrTypeList(desc, "_types", types, 2);
  TF_SetAttrShapeList(desc, "_shapes", shapes, ranks, 2);
  TF_SetAttrInt(desc, "_number", 7);
  TF_SetAttrString(desc, "_text", "line", 4);
  TF_SetAttrStringList(desc, "_words", words, lengths, 2);
  TF_SetAttrFloat(desc, "_real", 0.5f);
  TF_SetAttrShape(desc, "_shape", matrix, 2);
  OK(TF_SetAttrValueProto(desc, "_flag", "\x28\x01", 2, s));
  TF_Operation* node = finish(desc).oper;
  OK(TF_OperationGetAttrTypeList(node, "_types", got_types, 2, s));
  OK(TF_OperationGetAttrInt(node, "_number", &number, s));
  OK(TF_OperationGetAttrFloat(node, "_real", &real, s));
  OK(TF_OperationGetAttrBool(node, "_flag", &flag, s));
  CHECK(got_types[1] == TF_INT64 && number == 7 && real == 0.5f && flag);
  OK(TF_OperationGetAttrString(node, "_text", text, 7, s));
  SAME(text, "line");
  OK(TF_OperationGetAttrStringList(node, "_words", got_words, got_lengths, 2, text, 5, s));
  CHECK(got_lengths[1] == 3 && !memcmp(got_words[1], "cde", 3));
  OK(TF_OperationGetAttrShapeList(node, "_shapes", got_dims, got_ranks, 2, storage, 2, s));
  CHECK(got_ranks[0] == 2 && got_ranks[1] == 0 && got_dims[0][1] == 3);
  TF_AttrMetadata about = TF_OperationGetAttrMetadata(node, "_shapes", s);
  CHECK(about.is_list && about.list_size == 2 && about.total_size == 2);
  about = TF_OperationGetAttrMetadata(node, "_shape", s);
  CHECK(!about.is_list && about.type == TF_ATTR_SHAPE && about.total_size == 2);
  FAILS(TF_OperationGetAttrMetadata(node, "absent", s), TF_INVALID_ARGUMENT);
  FAILS(TF_OperationGetAttrFloat(node, "_number", &real, s), TF_INVALID_ARGUMENT);
  TF_DeleteGraph(graph);
}

static void test_import(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), *outputs;
  TF_Output y = binary(graph, "Mul", x, constant(graph, "three", 3));
  TF_Buffer *bytes = TF_NewBuffer(), *junk = TF_NewBufferFromString("junk", 4);
  OK(TF_GraphToGraphDef(graph, bytes, s));
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  FAILS(TF_GraphImportGraphDef(graph, junk, options, s), TF_INVALID_ARGUMENT);
  FAILS(TF_GraphImportGraphDef(graph, bytes, options, s), TF_INVALID_ARGUMENT);
  TF_ImportGraphDefOptionsSetPrefix(options, "again");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, y);
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 0, y);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "Mul", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "three");
  TF_ImportGraphDefOptionsAddControlDependency(options, y.oper);
  TF_ImportGraphDefResults* results;
  OK(results = TF_GraphImportGraphDefWithResults(graph, bytes, options, s));
  int count, *indexes;
  const char** names;
  TF_Operation** opers;
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indexes);
  CHECK(count == 1 && !strcmp(names[0], "absent"));
  TF_ImportGraphDefResultsReturnOperations(results, &count, &opers);
  SAME(TF_OperationName(opers[0]), "again/three");
  CHECK(TF_OperationNumControlInputs(opers[0]) == 1);
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  check_graph(graph, x, 2, outputs[0], 18);
  TF_DeleteImportGraphDefResults(results);
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(bytes);
  TF_DeleteBuffer(junk);
}

typedef struct { TF_Session* session; TF_Output x, y; int wrong; } Job;

static void* run_many(void* argument) {
  Job* job = argument;
  TF_Status* status = TF_NewStatus();
  for (int i = 0; i < 200; ++i) job->wrong += run(job->session, job->x, i, job->y, status) != i * i;
  TF_DeleteStatus(status);
  return NULL;
}

static void test_sessions(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session = open_session(graph);
  TF_Output x = placeholder(graph, "x", TF_FLOAT), y = binary(graph, "Mul", x, x);
  CHECK(run(session, x, 3, y, s) == 9);
  TF_Output late = placeholder(graph, "late", TF_FLOAT), z = binary(graph, "Sub", y, late);
  FAILS(run(session, x, 3, z, s), TF_INVALID_ARGUMENT);

  Job jobs[4];
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) {
    jobs[i] = (Job){session, x, y, 0};
    pthread_create(threads + i, NULL, run_many, jobs + i);
  }
  for (int i = 0; i < 4; ++i) CHECK(!pthread_join(threads[i], NULL) && !jobs[i].wrong);

  const char* handle;
  TF_Output feeds[] = {x, late}, fetches[] = {y, z};
  TF_Tensor *four = scalar(4), *result;
  OK(TF_SessionPRunSetup(session, feeds, 2, fetches, 2, NULL, 0, &handle, s));
  for (int i = 0; i < 2; ++i) {
    OK(TF_SessionPRun(session, handle, feeds + i, &four, 1, fetches + i, &result, 1, NULL, 0, s));
    CHECK(take(result) == 16 - 4 * i);
  }
  TF_DeletePRunHandle(handle);
  TF_DeleteTensor(four);

  TF_DeviceList* devices = TF_SessionListDevices(session, s);
  SAME(TF_DeviceListType(devices, 0, s), "CPU");
  FAILS(TF_DeviceListName(devices, TF_DeviceListCount(devices), s), TF_INVALID_ARGUMENT);
  TF_DeleteDeviceList(devices);
  OK(TF_CloseSession(session, s));
  FAILS(run(session, x, 3, y, s), TF_CANCELLED);
  OK(TF_DeleteSession(session, s));
  TF_DeleteGraph(graph);

  const char* tag = "serve";
  TF_SessionOptions* options = TF_NewSessionOptions();
  graph = TF_NewGraph();
  FAILS(TF_SetConfig(options, "junk", 4, s), TF_INVALID_ARGUMENT);
  FAILS(TF_LoadSessionFromSavedModel(options, NULL, "absent", &tag, 1, graph, NULL, s),
        TF_NOT_FOUND);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

static void test_variables(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_OperationDescription* desc = TF_NewOperation(graph, "VariableV2", "v");
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrShape(desc, "shape", NULL, 0);
  TF_Output v = finish(desc), x = placeholder(graph, "x", TF_FLOAT);
  TF_Output assign = binary(graph, "Assign", v, x), product = binary(graph, "Mul", v, x);
  TF_Session* session = open_session(graph);
  FAILS(run(session, x, 2, product, s), TF_FAILED_PRECONDITION);
  CHECK(run(session, x, 4, assign, s) == 4 && run(session, x, 2, product, s) == 8);
  TF_DeleteSession(session, s);
  TF_DeleteGraph(graph);
}

static void test_gradients(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), y = binary(graph, "Mul", x, x), slope, scaled;
  OK(TF_AddGradients(graph, &y, 1, &x, 1, NULL, s, &slope));
  OK(TF_AddGradientsWithPrefix(graph, "again", &y, 1, &x, 1, &slope, s, &scaled));
  CHECK(!strncmp(TF_OperationName(scaled.oper), "again/", 6));
  check_graph(graph, x, 3, scaled, 36);
}

static void test_functions(void) {
  TF_Graph *body = TF_NewGraph(), *graph = TF_NewGraph();
  TF_Output a = placeholder(body, "a", TF_FLOAT), b = binary(body, "Mul", a, a);
  TF_Function *made, *copy;
  OK(made = TF_GraphToFunction(body, "Squared", 0, -1, NULL, 1, &a, 1, &b, NULL, NULL, "", s));
  FAILS(TF_GraphToFunction(body, "Open", 0, 1, (const TF_Operation**)&b.oper, 0, NULL, 1, &b, NULL,
                           NULL, "", s), TF_INVALID_ARGUMENT);
  TF_Buffer* bytes = TF_NewBuffer();
  OK(TF_FunctionToFunctionDef(made, bytes, s));
  OK(copy = TF_FunctionImportFunctionDef(bytes->data, bytes->length, s));
  SAME(TF_FunctionName(copy), "Squared");
  OK(TF_GraphCopyFunction(graph, copy, NULL, s));
  CHECK(TF_GraphNumFunctions(graph) == 1);
  TF_DeleteBuffer(bytes);
  TF_DeleteFunction(made);
  TF_DeleteFunction(copy);
  TF_DeleteGraph(body);
  TF_Output x = placeholder(graph, "x", TF_FLOAT);
  TF_OperationDescription* desc = TF_NewOperation(graph, "Squared", "call");
  TF_AddInput(desc, x);
  check_graph(graph, x, 5, finish(desc), 25);
}

static void test_loops(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), last[2];
  TF_Output initial[] = {x, constant(graph, "limit", 100)};
  TF_WhileParams dropped = TF_NewWhile(graph, &x, 1, s);
  TF_AbortWhile(&dropped);
  TF_WhileParams loop = TF_NewWhile(graph, initial, 2, s);
  loop.cond_output = binary(loop.cond_graph, "Less", loop.cond_inputs[0], loop.cond_inputs[1]);
  loop.body_outputs[0] = binary(loop.body_graph, "Add", loop.body_inputs[0], loop.body_inputs[0]);
  loop.body_outputs[1] = loop.body_inputs[1];
  loop.name = "doubling";
  OK(TF_FinishWhile(&loop, s, last));
  check_graph(graph, x, 3, last[0], 192);

  graph = TF_NewGraph();
  x = placeholder(graph, "x", TF_FLOAT);
  TF_WhileParams bad = TF_NewWhile(graph, &x, 1, s);
  bad.cond_output = bad.cond_inputs[0];
  bad.body_outputs[0] = bad.body_inputs[0];
  bad.name = "float_condition";
  FAILS(TF_FinishWhile(&bad, s, last), TF_INVALID_ARGUMENT);
  TF_DeleteGraph(graph);
}

static void test_loop_gradients(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), last, slope;
  TF_WhileParams loop = TF_NewWhile(graph, &x, 1, s);
  TF_Output limit = constant(loop.cond_graph, "limit", 100);
  loop.cond_output = binary(loop.cond_graph, "Less", loop.cond_inputs[0], limit);
  /* TensorFlow keeps no values of past iterations, and the gradient of AddN needs none. */
  TF_Output terms[] = {loop.body_inputs[0], loop.body_inputs[0]};
  TF_OperationDescription* desc = TF_NewOperation(loop.body_graph, "AddN", "twice");
  TF_AddInputList(desc, terms, 2);
  loop.body_outputs[0] = finish(desc);
  loop.name = "doubling";
  OK(TF_FinishWhile(&loop, s, &last));
  OK(TF_AddGradients(graph, &last, 1, &x, 1, NULL, s, &slope));
  check_graph(graph, x, 3, slope, 64);
}

/* A function that applies one op to its first and its last input. */
static TF_Function* function_of(const char* name, const char* type, int count) {
  TF_Graph* body = TF_NewGraph();
  TF_Output inputs[2];
  for (int i = 0; i < count; ++i) inputs[i] = placeholder(body, i ? "b" : "a", TF_FLOAT);
  TF_Output y = binary(body, type, inputs[0], inputs[count - 1]);
  TF_Function* made;
  OK(made = TF_GraphToFunction(body, name, 0, -1, NULL, count, inputs, 1, &y, NULL, NULL, "", s));
  TF_DeleteGraph(body);
  return made;
}

/* At 5, with 3 from upstream. The given gradient, x - upstream, is not the derivative. */
static void test_function_gradients(int given, float want) {
  TF_Graph* graph = TF_NewGraph();
  TF_Function* square = function_of("Squared", "Mul", 1);
  TF_Function *slope = function_of("Slope", "Sub", 2), *other = function_of("Other", "Add", 2);
  OK(TF_GraphCopyFunction(graph, square, given ? slope : NULL, s));
  if (given) FAILS(TF_GraphCopyFunction(graph, square, other, s), TF_INVALID_ARGUMENT);
  TF_DeleteFunction(square);
  TF_DeleteFunction(slope);
  TF_DeleteFunction(other);
  TF_Output inputs[] = {placeholder(graph, "x", TF_FLOAT), constant(graph, "upstream", 3)};
  TF_DataType type = TF_FLOAT;
  TF_OperationDescription* desc = TF_NewOperation(graph, "SymbolicGradient", "gradient");
  TF_AddInputList(desc, inputs, 2);
  TF_SetAttrTypeList(desc, "Tout", &type, 1);
  TF_SetAttrFuncName(desc, "f", "Squared", 7);
  check_graph(graph, inputs[0], 5, finish(desc), want);
}

static void test_options(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT);
  /* A ConfigProto whose device_count asks for two CPUs. */
  TF_Session* session = open_session_with(graph, "\n\7\n\3CPU\x10\2");
  TF_DeviceList* devices = TF_SessionListDevices(session, s);
  SAME(TF_DeviceListName(devices, 1, s), "/job:localhost/replica:0/task:0/device:CPU:1");
  TF_DeleteDeviceList(devices);

  /* Callers delete the outputs whatever the status, so a failed run must clear them. */
  TF_Tensor *stale = scalar(0), *output = stale;
  FAILS(TF_SessionRun(session, NULL, NULL, NULL, 0, &x, &output, 1, NULL, 0, NULL, s),
        TF_INVALID_ARGUMENT);
  CHECK(!output);
  TF_DeleteTensor(stale);

#ifdef HEADRACE_DIFFERENCES
  TF_Tensor* hollow = TF_NewTensor(TF_FLOAT, NULL, 0, NULL, sizeof(float), NULL, NULL);
  FAILS(TF_SessionRun(session, NULL, &x, &hollow, 1, &x, &output, 1, NULL, 0, NULL, s),
        TF_INVALID_ARGUMENT);
  TF_DeleteTensor(hollow);
  const char* tag = "serve";
  TF_Buffer* timeout = TF_NewBufferFromString("\x10\x64", 2);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Graph* empty = TF_NewGraph();
  FAILS(TF_SessionRun(session, timeout, NULL, NULL, 0, &x, &output, 1, NULL, 0, NULL, s),
        TF_UNIMPLEMENTED);
  FAILS(TF_LoadSessionFromSavedModel(options, timeout, "absent", &tag, 1, empty, NULL, s),
        TF_UNIMPLEMENTED);
  OK(TF_SetConfig(options, "\x58\x64", 2, s)); /* operation_timeout_in_ms */
  FAILS(TF_NewSession(graph, options, s), TF_UNIMPLEMENTED);
  TFE_ContextOptions* eager = TFE_NewContextOptions();
  OK(TFE_ContextOptionsSetConfig(eager, "\x58\x64", 2, s));
  FAILS(TFE_NewContext(eager, s), TF_UNIMPLEMENTED);
  TFE_DeleteContextOptions(eager);
  TF_DeleteGraph(empty);
  TF_DeleteSessionOptions(options);
  TF_DeleteBuffer(timeout);
#endif
  TF_DeleteSession(session, s);
  TF_DeleteGraph(graph);
}

static void test_eager(void) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, s);
  TF_Tensor* three = scalar(3);
  TFE_TensorHandle *x = TFE_NewTensorHandle(three, s), *pair[] = {x, x}, *stack, *variable, *read;
  int count = 1;
  TF_DeleteTensor(three);
  FAILS(TFE_NewOp(context, "Unheard", s), TF_NOT_FOUND);
  FAILS(TFE_TensorHandleNumDims(NULL, s), TF_INVALID_ARGUMENT);
  FAILS(TFE_TensorHandleResolve(NULL, s), TF_INVALID_ARGUMENT);
  FAILS(TFE_TensorHandleDeviceName(NULL, s), TF_INVALID_ARGUMENT);
  FAILS(TFE_TensorHandleCopySharingTensor(NULL, s), TF_INVALID_ARGUMENT);
  TFE_Op* op = TFE_NewOp(context, "Pack", s);
  OK(TFE_OpAddInputList(op, pair, 2, s));
  TFE_OpSetAttrInt(op, "axis", 0);
  CHECK(TFE_OpGetContext(op, s) == context);
  OK(TFE_Execute(op, &stack, &count, s));
  CHECK(TFE_TensorHandleDim(stack, 0, s) == 2 && take(TFE_TensorHandleResolve(stack, s)) == 3);
  TFE_DeleteOp(op);

  op = TFE_NewOp(context, "VarHandleOp", s);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  OK(TFE_OpSetAttrShape(op, "shape", NULL, 0, s));
  OK(TFE_Execute(op, &variable, &count, s));
  TFE_DeleteOp(op);
  op = TFE_NewOp(context, "AssignVariableOp", s);
  TFE_OpAddInput(op, variable, s);
  TFE_OpAddInput(op, x, s);
  OK(TFE_Execute(op, &read, &count, s));
  CHECK(count++ == 0);
  TFE_DeleteOp(op);
  op = TFE_NewOp(context, "ReadVariableOp", s);
  TFE_OpAddInput(op, variable, s);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  OK(TFE_Execute(op, &read, &count, s));
  CHECK(take(TFE_TensorHandleResolve(read, s)) == 3);
  TFE_DeleteOp(op);

  TFE_TensorHandle* handles[] = {x, stack, variable, read};
  for (int i = 0; i < 4; ++i) TFE_DeleteTensorHandle(handles[i]);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
}

int main(void) {
  s = TF_NewStatus();
  test_values();
  test_strings();
  test_building();
  test_attributes();
  test_import();
  test_sessions();
  test_variables();
  test_gradients();
  test_functions();
  test_loops();
  test_loop_gradients();
  test_function_gradients(0, 30);
  test_function_gradients(1, 2);
  test_options();
  test_eager();
  TF_DeleteStatus(s);
  printf("%d failures\n", failures);
  return failures != 0;
}

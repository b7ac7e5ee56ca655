
handle_data.prototensorflow.coregraphs.prototensors.proto"„
CppShapeInferenceResult
shape 2TensorShapeProto
handle_data 2
HandleDatac
HandleShapeAndType
shape 2TensorShapeProto
dtype 2DataType
type 2FullTypeDefF

HandleData
is_set ((
shape_and_type 2HandleShapeAndType"e
CppShapeInferenceInputsNeeded
input_tensors_needed (&
input_tensors_as_shapes_needed (bproto3
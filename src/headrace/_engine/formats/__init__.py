"""TensorFlow's files: protos, GraphDef, checkpoints, records and SavedModel."""

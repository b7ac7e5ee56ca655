"""The protobuf messages that `tf.train` names."""

from headrace._engine.formats import protos

__all__ = [
    "BytesList", "ClusterDef", "Example", "Feature", "FeatureList", "FeatureLists", "Features",
    "FloatList", "Int64List", "JobDef", "SequenceExample", "ServerDef",
]  # fmt: skip

BytesList = protos.BytesList
ClusterDef = protos.ClusterDef
Example = protos.Example
Feature = protos.Feature
FeatureList = protos.FeatureList
FeatureLists = protos.FeatureLists
Features = protos.Features
FloatList = protos.FloatList
Int64List = protos.Int64List
JobDef = protos.JobDef
SequenceExample = protos.SequenceExample
ServerDef = protos.ServerDef

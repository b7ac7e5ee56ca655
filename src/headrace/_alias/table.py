"""TensorFlow's private import paths, and where their names come from.

A row lists modules of headrace, searched in order, and single names as `name=module:attribute`.
Public paths need no row.
"""

_CORE = "_engine.core"
_V1 = "compat.v1"
_COMPOSITE = f"CompositeTensor={_CORE}.composite:CompositeTensor"
_FUNCTION = "Function=_engine.transforms.polymorphic_function:PolymorphicFunction"
_TENSORS = [f"{_CORE}.tensor", f"{_CORE}.composite"]

PRIVATE_PATHS: dict[str, list[str]] = {
    "python.tf2": [
        "enabled=_api.behaviour:tf2_enabled",
        "enable=_api.behaviour:enable_tf2",
        "disable=_api.behaviour:disable_tf2",
    ],
    "python.client.session": ["_engine.backends.session"],
    "python.compat.v2_compat": ["_api.behaviour"],
    "python.distribute.ps_values": ["distribute._variables"],
    "python.distribute.tpu_values": ["distribute._variables"],
    "python.distribute.values": ["distribute._variables", "distribute._values"],
    "python.eager.backprop": ["_engine.transforms.tape"],
    "python.eager.context": ["_alias.context"],
    "python.eager.def_function": [_FUNCTION, "function=:function", "config"],
    "python.eager.function": [_FUNCTION, "_engine.transforms.concrete_function"],
    "python.eager.test": ["test"],
    "python.framework.composite_tensor": [_COMPOSITE],
    "python.framework.config": ["config", "config.experimental"],
    "python.framework.constant_op": [f"constant={_V1}:constant"],
    "python.framework.dtypes": [f"{_CORE}.dtypes", "dtypes"],
    "python.framework.errors": ["errors"],
    "python.framework.errors_impl": ["errors"],
    "python.framework.func_graph": [f"{_CORE}.function"],
    "python.framework.graph_util": [f"{_V1}.graph_util"],
    "python.framework.importer": [_V1],
    "python.framework.indexed_slices": [f"{_CORE}.indexed_slices"],
    "python.framework.ops": [
        f"name_scope={_V1}._graphs:optional_name_scope",
        "name_scope_v2=:name_scope",
        f"{_CORE}.tensor",
        _V1,
        "_api.behaviour",
    ],
    "python.framework.random_seed": [_V1, f"{_V1}.random"],
    "python.framework.sparse_tensor": [_V1],
    "python.framework.tensor": _TENSORS,
    "python.framework.tensor_shape": [f"{_CORE}.shape", _V1],
    "python.framework.tensor_spec": _TENSORS,
    "python.framework.tensor_util": [
        "constant_value=:get_static_value",
        "is_tf_type=:is_tensor",
        f"MakeNdarray={_V1}:make_ndarray",
        _V1,
    ],
    "python.framework.test_util": ["TensorFlowTestCase=test:TestCase", "test._modes", "test"],
    "python.framework.type_spec": [f"{_CORE}.composite", f"{_CORE}.convert"],
    "python.module.module": ["_engine.tracking.module"],
    "python.ops.array_ops": [_V1],
    "python.ops.array_ops_stack": [_V1],
    "python.ops.check_ops": [_V1],
    "python.ops.clip_ops": [_V1],
    "python.ops.cond": [_V1],
    "python.ops.control_flow_ops": [_V1],
    "python.ops.custom_gradient": [_V1],
    "python.ops.embedding_ops": [f"{_V1}.nn"],
    "python.ops.functional_ops": [_V1],
    "python.ops.gradients": [_V1],
    "python.ops.gradients_impl": [_V1],
    "python.ops.init_ops": [_V1],
    "python.ops.linalg_ops": [_V1, "linalg"],
    "python.ops.map_fn": [_V1],
    "python.ops.math_ops": [_V1, "math"],
    "python.ops.nn": [f"{_V1}.nn"],
    "python.ops.nn_impl": [f"{_V1}.nn"],
    "python.ops.nn_ops": [f"{_V1}.nn"],
    "python.ops.random_ops": [_V1],
    "python.ops.resource_variable_ops": [
        f"BaseResourceVariable={_CORE}.variable:Variable",
        f"{_CORE}.resource_variable",
    ],
    "python.ops.state_ops": [_V1],
    "python.ops.tensor_array_grad": [],
    "python.ops.tensor_array_ops": [_V1],
    "python.ops.variable_scope": [_V1],
    "python.ops.variables": ["Variable=:Variable", f"VariableV1={_V1}:Variable", _V1],
    "python.ops.while_loop": [_V1],
    "python.platform.app": [f"{_V1}.app"],
    "python.platform.flags": [f"{_V1}.flags"],
    "python.platform.gfile": [f"{_V1}.gfile"],
    "python.platform.googletest": ["test"],
    "python.platform.test": ["test"],
    "python.platform.tf_logging": [f"{_V1}.logging"],
    "python.trackable.autotrackable": ["_engine.tracking.autotrackable"],
    "python.trackable.base": [f"{_CORE}.trackable", "_engine.tracking.autotrackable"],
    "python.trackable.data_structures": [
        "_engine.tracking.containers",
        "_engine.tracking.autotrackable",
    ],
    "python.training.saver": [f"{_V1}.train"],
    "python.training.moving_averages": [f"{_V1}.train._moving_averages"],
    "python.training.optimizer": [f"{_V1}.train"],
    "python.training.training_util": [f"{_V1}.train"],
    "python.util.compat": ["compat"],
    "python.util.nest": [f"{_CORE}.nest"],
}

# The packages that hold `*_pb2` modules.
PROTO_PACKAGES = ["core.example", "core.framework", "core.protobuf", "core.util"]

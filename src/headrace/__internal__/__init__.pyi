from . import distribute as distribute
from . import eager_context as eager_context
from . import smart_cond as smart_cond
from . import tf2 as tf2
from . import tracking as tracking
from . import types as types
from headrace._engine.core.composite import CompositeTensor as CompositeTensor
from headrace._engine.core.function import FuncGraph as FuncGraph
from headrace._engine.core.tensor import EagerTensor as EagerTensor
from headrace._engine.core.tensor import SymbolicTensor as SymbolicTensor
from headrace._alias.keras2 import (
    execute_fn_for_device as execute_fn_for_device,
    get_name_scope as get_name_scope,
    offer_callback as register_call_context_function,
    offer_callback as register_clear_session_function,
    offer_callback as register_get_session_function,
    offer_callback as register_load_model_function,
)
from headrace._alias.keras2 import load_context as load_context

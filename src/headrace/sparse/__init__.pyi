from headrace._engine.core.sparse_tensor import (
    SparseTensor as SparseTensor,
)
from ._layout import *
from ._arithmetic import *

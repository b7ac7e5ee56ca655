from ._convert import to_onnx as to_onnx
from ._executors import Executor as Executor, register_executor as register_executor
from ._fuse import fuse as fuse, placement as placement
from ._graphs import dry_run as dry_run
from ._tables import HEXAGON_OPS as HEXAGON_OPS, OpTable as OpTable, transfer as transfer
from ._table_runner import run_tables as run_tables

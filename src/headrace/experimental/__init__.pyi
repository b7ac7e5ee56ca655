from . import dlpack as dlpack
from headrace.data._optional import Optional as Optional
from . import dtensor as dtensor
from . import numpy as numpy
from ._row_partition import RowPartition as RowPartition

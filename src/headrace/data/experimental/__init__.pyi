from headrace.data._dataset import AUTOTUNE as AUTOTUNE
from headrace.data._dataset import INFINITE_CARDINALITY as INFINITE_CARDINALITY
from headrace.data._dataset import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
from headrace.data._optional import Optional as Optional
from headrace.data._options import *
from headrace.data._readers import CsvDataset as CsvDataset

from ._functions import *
from ._files import *

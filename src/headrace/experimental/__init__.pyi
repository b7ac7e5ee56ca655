from . import dlpack as dlpack
from headrace.data._optional import Optional as Optional

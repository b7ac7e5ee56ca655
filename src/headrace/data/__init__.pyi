from . import experimental as experimental
from ._dataset import *
from ._iterator import *
from ._options import Options as Options
from ._options import ThreadingOptions as ThreadingOptions
from ._readers import FixedLengthRecordDataset as FixedLengthRecordDataset
from ._readers import TextLineDataset as TextLineDataset
from ._readers import TFRecordDataset as TFRecordDataset

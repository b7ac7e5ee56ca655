from . import queue_runner as queue_runner
from ._optimizers import *
from ._optimizer import *
from ._global_step import *
from ._schedules import *
from ._moving_averages import *
from ._saver import *
from ._meta_graphs import *
from ._hooks import *
from ._saving_hooks import *
from ._session_creation import *
from ._monitored import *
from ._supervisor import *
from ._threads import *
from ._inputs import *
from ._warm_start import *
from headrace._engine.formats.event_files import summary_iterator as summary_iterator
from headrace.io._codecs import match_filenames_once as match_filenames_once
from headrace.train import *

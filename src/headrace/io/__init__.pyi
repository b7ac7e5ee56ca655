from . import gfile as gfile
from ._codecs import *
from ._features import *
from ._examples import *
from ._records import *
from headrace._engine.formats.message_files import write_graph as write_graph

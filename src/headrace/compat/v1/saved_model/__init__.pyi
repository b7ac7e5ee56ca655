from . import builder as builder
from . import constants as constants
from . import loader as loader
from . import main_op as main_op
from . import signature_constants as signature_constants
from . import signature_def_utils as signature_def_utils
from . import tag_constants as tag_constants
from . import utils as utils
from .builder import Builder as Builder, simple_save as simple_save
from .constants import LEGACY_INIT_OP_KEY as LEGACY_INIT_OP_KEY, MAIN_OP_KEY as MAIN_OP_KEY
from .main_op import main_op_with_restore as main_op_with_restore
from .loader import *
from .signature_def_utils import *
from .utils import *
from headrace.saved_model import *  # type: ignore[assignment]

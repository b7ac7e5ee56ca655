from ._constants import constant as constant
from ._functions import *

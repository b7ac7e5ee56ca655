from ._python_state import *

from ._classes import *
from headrace.compat.v1 import global_variables_initializer as global_variables
from headrace.compat.v1 import local_variables_initializer as local_variables
from headrace.compat.v1 import tables_initializer as tables_initializer
from headrace.compat.v1 import variables_initializer as variables

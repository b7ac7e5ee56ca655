from headrace.compat.v1.contrib.layers import *
from headrace.compat.v1.contrib.framework import *

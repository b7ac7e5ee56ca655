from headrace.nn import *

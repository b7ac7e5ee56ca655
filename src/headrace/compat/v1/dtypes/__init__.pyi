from headrace.dtypes import *

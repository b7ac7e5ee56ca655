from headrace.sets import *

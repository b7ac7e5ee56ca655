from headrace.sparse import *

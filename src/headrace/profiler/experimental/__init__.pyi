from ._sessions import *

from ._resolvers import *

from ._directives import *

from ._case import TestCase as TestCase, main as main
from ._gradients import compute_gradient as compute_gradient
from ._platform import *

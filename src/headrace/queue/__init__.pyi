from ._queues import *

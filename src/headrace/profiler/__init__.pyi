from headrace._engine.backends.cpu.profiling import OpTime as OpTime, Profile as Profile
from . import experimental as experimental

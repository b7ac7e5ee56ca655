from headrace._engine.transforms.forward_mode import ForwardAccumulator as ForwardAccumulator
from headrace._engine.transforms.tape import GradientTape as GradientTape

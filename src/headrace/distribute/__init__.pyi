from ._variables import DistributedValues as DistributedValues

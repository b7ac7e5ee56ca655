from . import cluster_resolver as cluster_resolver
from . import framework as framework
from . import layers as layers
from . import legacy_seq2seq as legacy_seq2seq
from . import rnn as rnn
from . import seq2seq as seq2seq
from . import slim as slim
from . import tpu as tpu

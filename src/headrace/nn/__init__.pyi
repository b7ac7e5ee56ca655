from . import experimental as experimental
from ._activations import *
from ._losses import *
from ._convolution import *
from ._pooling import *
from ._normalization import *
from ._dropout import *
from ._embeddings import *
from ._replicas import *
from ._sampled import *
from ._ctc import *
from ._windowed import *
from ._ordering import *
from ._cell_wrappers import *
from headrace._api.arrays.blocks import space_to_batch as space_to_batch
from headrace.math import l2_normalize as l2_normalize
from headrace.math import zero_fraction as zero_fraction
from headrace.random import all_candidate_sampler as all_candidate_sampler
from headrace.random import fixed_unigram_candidate_sampler as fixed_unigram_candidate_sampler
from headrace.random import learned_unigram_candidate_sampler as learned_unigram_candidate_sampler

from headrace.compat.v1.nn.rnn_cell import *
from headrace.compat.v1.nn.rnn_cell._cells import LayerRNNCell as LayerRNNCell
from headrace.compat.v1.nn import static_bidirectional_rnn as static_bidirectional_rnn
from headrace.compat.v1.nn import static_rnn as static_rnn

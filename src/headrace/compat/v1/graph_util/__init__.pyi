from headrace._engine.formats.freezing import (
    convert_variables_to_constants as convert_variables_to_constants,
)
from headrace._engine.formats.graph_editing import (
    extract_sub_graph as extract_sub_graph,
    must_run_on_cpu as must_run_on_cpu,
    remove_training_nodes as remove_training_nodes,
    tensor_shape_from_node_def_name as tensor_shape_from_node_def_name,
)
from headrace.graph_util import *

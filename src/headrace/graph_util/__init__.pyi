from headrace._engine.formats.graph_import import import_graph_def as import_graph_def

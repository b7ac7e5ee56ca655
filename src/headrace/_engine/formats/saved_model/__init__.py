"""SavedModels: a folder with graphs, a checkpoint and assets."""

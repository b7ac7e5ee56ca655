"""Rewrites from graph to graph: inline, fold, share and fuse."""

"""Lowers functions to ONNX, and runs them on ONNX Runtime."""

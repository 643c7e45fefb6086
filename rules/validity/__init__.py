"""Graphs that break the rules of ONNX itself."""

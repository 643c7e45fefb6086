"""Operators outside the ONNX standard, most of them onnxruntime's."""

- id: onnxdoctor
  name: onnxdoctor
  description: Find what keeps an ONNX model from TensorRT. Needs no TensorRT and no GPU.
  entry: onnxdoctor check --force-exclude
  language: python
  files: (?i)\.onnx$
  require_serial: true

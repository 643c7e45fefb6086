"""The standard Attention, RotaryEmbedding and TensorScatter, from opset 23."""

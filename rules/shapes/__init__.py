"""Shapes, and the tensors that compute them."""

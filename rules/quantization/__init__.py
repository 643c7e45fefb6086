"""Quantised models: Q/DQ, operators on integers, and packed weights."""

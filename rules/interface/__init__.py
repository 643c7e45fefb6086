"""The inputs and outputs of the engine."""

"""Sizes that depend on what is in a tensor, not just on the shapes of the inputs."""

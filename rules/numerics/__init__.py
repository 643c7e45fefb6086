"""Engines that build, and then compute something else."""

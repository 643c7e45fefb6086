"""If, Loop, Scan, sequences and model-local functions."""

"""Element types: which a release has, and which each operator takes."""

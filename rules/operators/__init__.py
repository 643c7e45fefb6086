"""Which operators a release has, and on what conditions."""

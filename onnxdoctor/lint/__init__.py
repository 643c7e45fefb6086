"""The rule API, rule discovery, the check and the fix loop."""

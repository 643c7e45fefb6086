"""The built-in rules. Every module below this package is searched for rules and lowerings."""

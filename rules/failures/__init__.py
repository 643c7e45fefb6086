"""Failures that show only in a build or in its log."""

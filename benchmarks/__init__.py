"""Timings and comparisons. Run them as modules from the repository root."""

"""Typed tables: reading files into them, and selecting their rows."""

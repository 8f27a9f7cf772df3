"""Typed tables: reading files into them, and selecting their rows."""

import os

# Once loaded, Arrow reserves a gigabyte that it may never use, but that a memory limit counts.
os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")

"""Read users' files into typed tables. Start at `files.py`."""

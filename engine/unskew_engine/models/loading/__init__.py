"""Open users' own model files without trusting them. Start reading at `imported.py`."""

"""The `audit` job: rates by group, and a verdict. Start reading at `audit.py`."""

"""The numerics of Unskew. Start reading at `jobs/explain/run.py`.

`tables` and each job's `check` do not import torch, so the API process can use them.
"""

# Raise this when a fit's saved state changes in layout or meaning. Older caches are then ignored.
STATE_FORMAT = 3

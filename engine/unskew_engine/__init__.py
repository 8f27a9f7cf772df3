"""The numerics of Unskew. Start reading at `explain.py`.

`tables`, `training` and `evaluation` do not import torch, so the API process
and the client can use them.
"""

# Raise this when a fit's saved state changes in layout or meaning. Older caches are then ignored.
STATE_FORMAT = 3

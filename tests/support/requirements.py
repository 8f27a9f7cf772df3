import os

import pytest


def require(is_met, reason):
    """Skip what this machine cannot run. CI must run everything."""
    if not is_met:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)

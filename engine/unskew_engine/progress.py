"""How long work reports where it is, and how it is stopped."""

import threading
from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Takes the share done, from 0 to 1, and a word for the current stage."""

interrupt = threading.Event()
"""Set this from another thread, and work stops before its next piece."""


class Interrupted(BaseException):
    """Not an Exception, so that nothing takes it for a failed fit."""


def silent(share: float, stage: str) -> None:
    """For callers that do not follow progress."""

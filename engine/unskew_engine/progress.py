"""How long work reports where it is, and how it is slowed or stopped."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

Progress = Callable[[float, str], None]
"""Takes the share done, from 0 to 1, and a word for the current stage."""

interrupt = threading.Event()
"""Set this from another thread, and work stops before its next piece."""


@dataclass
class Allowance:
    threads: int | None = None
    """By default torch's count. Another thread may change it while work goes on."""


allowance = Allowance()


class Interrupted(BaseException):
    """Not an Exception, so that nothing takes it for a failed fit."""


def silent(share: float, stage: str) -> None:
    """For callers that do not follow progress."""

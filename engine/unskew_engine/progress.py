"""How long work reports where it is."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Takes the share done, from 0 to 1, and a word for the current stage."""


def silent(share: float, stage: str) -> None:
    """For callers that do not follow progress."""

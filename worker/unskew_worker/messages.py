"""What the supervisor and the engine's process say to each other, as JSON."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

# Files that a task may leave in its scratch folder.
TABLE_FILE = "table.parquet"
STATE_FILE = "state.npz"
INFLUENCE_FILE = "influence.npy"


class ModelFiles(BaseModel):
    recipe: dict[str, Any]
    table: Path
    upload: Path | None
    cache_key: str
    cached_state: Path | None


class Task(BaseModel):
    kind: str
    request: dict[str, Any]
    scratch: Path
    data: Path | None = None
    """The upload to read, or the evaluation table."""
    model: ModelFiles | None = None


class Reply(BaseModel):
    type: Literal["progress", "result", "error"]
    body: dict[str, Any]

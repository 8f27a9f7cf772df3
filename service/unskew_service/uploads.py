"""What the routes that take a file share."""

import hashlib
import re
import shutil
from pathlib import Path, PurePath
from typing import TypeVar

from fastapi import UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

Spec = TypeVar("Spec", bound=BaseModel)


def parse_spec(kind: type[Spec], text: str) -> Spec:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        placed = [{**each, "loc": ("form", "spec", *each["loc"])} for each in error.errors()]
        raise RequestValidationError(placed) from error


def name_of(upload: UploadFile, default: str) -> str:
    return re.sub(r"[^\w. -]", "_", PurePath(upload.filename or "").stem)[:100] or default


def sha256_of(upload: UploadFile) -> str:
    return str(hashlib.file_digest(upload.file, "sha256").hexdigest())  # type: ignore[call-overload]


def write(upload: UploadFile, path: Path) -> Path:
    upload.file.seek(0)
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return path

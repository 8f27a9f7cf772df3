"""The influence cache: a record in the database, its blob, and a hot copy in Redis."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Literal

from redis import RedisError
from sqlalchemy import delete
from sqlalchemy.orm import Session

from unskew_store.database import upsert
from unskew_store.erasure import hot_key, note
from unskew_store.records import Dataset, InfluenceCache, Model
from unskew_store.store import Store

Source = Literal["redis", "blob", "computed"]


def cache_key(dataset: Dataset, model: Model, device: str, engine_version: str) -> str:
    # One file can be read as different tables, so its own hash is not enough.
    data = [dataset.project, dataset.sha256, dataset.spec, dataset.table_sha256 or dataset.id]
    parts = [*data, model.recipe, model.sha256, device, engine_version]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def fetch(store: Store, key: str, scratch: Path) -> tuple[Path | None, Source]:
    """A file with the cached state, if there is one, and where it came from."""
    with store.transaction() as session:
        if not session.get(InfluenceCache, key):
            return None, "computed"
    with suppress(RedisError):
        ttl = store.settings.cache_ttl_seconds
        if store.redis and isinstance(hot := store.redis.getex(hot_key(key), ex=ttl), bytes):
            (copy := scratch / "cached").write_bytes(hot)
            return copy, "redis"
    try:
        blob = store.blobs.fetch("caches", key, scratch)
    except FileNotFoundError:
        return None, "computed"
    keep_hot(store, key, blob)
    return blob, "blob"


def record(session: Session, key: str, dataset: Dataset, size: int) -> None:
    values = {"id": key, "project": dataset.project, "data_sha256": dataset.sha256, "size": size}
    session.execute(upsert(session, InfluenceCache).values(values).on_conflict_do_nothing())


def forget(session: Session, dataset: Dataset) -> list[str]:
    """Delete the records of a dataset's caches. Returns the notes that `erasure` needs."""
    made = delete(InfluenceCache).filter_by(project=dataset.project, data_sha256=dataset.sha256)
    keys = session.scalars(made.returning(InfluenceCache.id)).all()
    return [note(session, "caches", key) for key in keys]


def keep_hot(store: Store, key: str, state: Path) -> None:
    if store.redis and state.stat().st_size <= store.settings.cache_max_bytes:
        with suppress(RedisError):
            store.redis.set(hot_key(key), state.read_bytes(), ex=store.settings.cache_ttl_seconds)

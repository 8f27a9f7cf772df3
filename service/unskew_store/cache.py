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
from unskew_store.records import Dataset, InfluenceCache, Model
from unskew_store.store import Store

Source = Literal["redis", "blob", "computed"]


def cache_key(dataset: Dataset, model: Model, engine_version: str) -> str:
    parts = [
        dataset.project,
        dataset.sha256,
        dataset.spec,
        model.recipe,
        model.sha256,
        engine_version,
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def fetch(store: Store, key: str, scratch: Path) -> tuple[Path | None, Source]:
    """A file with the cached state, if there is one, and where it came from."""
    with store.transaction() as session:
        if not session.get(InfluenceCache, key):
            return None, "computed"
    with suppress(RedisError):
        ttl = store.settings.cache_ttl_seconds
        if store.redis and isinstance(hot := store.redis.getex(_hot_key(key), ex=ttl), bytes):
            (copy := scratch / "cached").write_bytes(hot)
            return copy, "redis"
    if not (blob := store.blobs.path("caches", key)).exists():
        return None, "computed"
    _keep_hot(store, key)
    return blob, "blob"


def save(store: Store, session: Session, key: str, dataset: Dataset, state: Path) -> None:
    record = upsert(session, InfluenceCache).values(
        id=key, project=dataset.project, data_sha256=dataset.sha256, size=state.stat().st_size
    )
    session.execute(record.on_conflict_do_nothing())
    store.blobs.keep(state, "caches", key)
    _keep_hot(store, key)


def erase_for(store: Store, dataset: Dataset) -> None:
    made_from_it = delete(InfluenceCache).filter_by(
        project=dataset.project, data_sha256=dataset.sha256
    )
    with store.transaction() as session:
        for key in session.scalars(made_from_it.returning(InfluenceCache.id)).all():
            store.blobs.delete("caches", key)
            with suppress(RedisError):
                if store.redis:
                    store.redis.delete(_hot_key(key))


def _keep_hot(store: Store, key: str) -> None:
    blob, settings = store.blobs.path("caches", key), store.settings
    if store.redis and blob.stat().st_size <= settings.cache_max_bytes:
        with suppress(RedisError):
            store.redis.set(_hot_key(key), blob.read_bytes(), ex=settings.cache_ttl_seconds)


def _hot_key(key: str) -> str:
    return f"unskew:cache:{key}"

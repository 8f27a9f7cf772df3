"""Make sure that no blob outlives its record, even if a process dies at any point.

A note (a `LooseBlob` row) is made before a blob is written, and in the transaction that deletes the
blob's record. A blob with a note is erased later unless a record owns it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from redis import RedisError
from sqlalchemy import delete, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from unskew_store.blobs import BlobKind
from unskew_store.database import clock
from unskew_store.records import Dataset, InfluenceCache, Job, LooseBlob, Model, new_id
from unskew_store.store import Store

# A new blob is left alone for this long, which is more than writing it and committing its record
# can take.
GRACE_SECONDS = 3600
OWNERS: dict[BlobKind, Any] = {
    "uploads": select(Dataset).filter_by(state="pending"),
    "tables": select(Dataset).where(Dataset.state != "failed"),
    "models": select(Model).where(Model.state != "failed"),
    "caches": select(InfluenceCache),
    "influence": select(Job.id).where(Job.state.not_in(["failed", "cancelled"])),
}
NewBlob = tuple[Path, BlobKind, str]


@contextmanager
def keeping(store: Store, blobs: Sequence[NewBlob]) -> Iterator[None]:
    """Store the files, then commit their records inside the block."""
    with store.transaction() as session:
        notes = [note(session, kind, key, GRACE_SECONDS) for _, kind, key in blobs]
    try:
        for path, kind, key in blobs:
            store.blobs.keep(path, kind, key)
        yield
    finally:
        erase_unowned(store, notes)


def note(session: Session, kind: BlobKind, key: str, delay: float = 0) -> str:
    loose = LooseBlob(id=new_id("blob"), kind=kind, key=key, check_after=clock(session) + delay)
    session.add(loose)
    return loose.id


def erase_unowned(store: Store, notes: Sequence[str] | None = None) -> None:
    """Erase the ownerless blobs of these notes, or of all notes that are due.

    If that fails, the notes stay and the sweeper tries again.
    """
    if notes is not None and not notes:
        return
    with suppress(OSError, OperationalError, RedisError):
        with store.transaction() as session:
            which = LooseBlob.id.in_(notes) if notes else LooseBlob.check_after <= clock(session)
            noted = session.scalars(select(LooseBlob).where(which).limit(1000)).all()
            unowned = [e for e in noted if not session.scalar(OWNERS[e.kind].filter_by(id=e.key))]
        for each in unowned:
            store.blobs.delete(each.kind, each.key)
        if store.redis and (hot := [hot_key(e.key) for e in unowned if e.kind == "caches"]):
            store.redis.delete(*hot)
        if noted:
            with store.transaction() as session:
                session.execute(delete(LooseBlob).where(LooseBlob.id.in_([e.id for e in noted])))


def hot_key(cache_key: str) -> str:
    return f"unskew:cache:{cache_key}"

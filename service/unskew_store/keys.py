"""API keys. Only their hashes are in the database."""

import hashlib
import secrets
from collections.abc import Sequence

from sqlalchemy import delete, select

from unskew_store.database import upsert
from unskew_store.records import ApiKey, Project, new_id
from unskew_store.store import Store

DEFAULT_PROJECT = "default"


def create_key(
    store: Store,
    project: str = DEFAULT_PROJECT,
    *,
    name: str | None = None,
    read_only: bool = False,
) -> str:
    key = f"unskew_{secrets.token_urlsafe(32)}"
    with store.transaction() as session:
        session.execute(upsert(session, Project).values(name=project).on_conflict_do_nothing())
        session.add(
            ApiKey(
                id=new_id("key"),
                project=project,
                digest=digest(key),
                name=name,
                read_only=read_only,
            )
        )
    return key


def list_keys(store: Store, project: str | None) -> Sequence[ApiKey]:
    query = select(ApiKey).order_by(ApiKey.project, ApiKey.id)
    with store.transaction() as session:
        return session.scalars(query.filter_by(project=project) if project else query).all()


def revoke_key(store: Store, id_or_key: str) -> bool:
    named = (ApiKey.id == id_or_key) | (ApiKey.digest == digest(id_or_key))
    with store.transaction() as session:
        return session.scalar(delete(ApiKey).where(named).returning(ApiKey.id)) is not None


def find_key(store: Store, key: str) -> ApiKey | None:
    with store.transaction() as session:
        return session.scalar(select(ApiKey).filter_by(digest=digest(key)))


def ensure_local_key(store: Store) -> str:
    """The key that the command line finds on this machine, made on the first start."""
    file = store.settings.local_key_file
    if file.exists() and find_key(store, key := file.read_text().strip()):
        return key
    key = create_key(store, name="local")
    file.touch(mode=0o600)
    file.write_text(f"{key}\n")
    return key


def digest(key: str) -> str:
    # A key has 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()

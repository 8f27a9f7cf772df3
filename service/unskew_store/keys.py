"""API keys. Only their hashes are in the database."""

import hashlib
import secrets

from sqlalchemy import select

from unskew_store.database import upsert
from unskew_store.records import ApiKey, Project, new_id
from unskew_store.store import Store

DEFAULT_PROJECT = "default"


def create_key(store: Store, project: str = DEFAULT_PROJECT) -> str:
    key = f"unskew_{secrets.token_urlsafe(32)}"
    with store.transaction() as session:
        session.execute(upsert(session, Project).values(name=project).on_conflict_do_nothing())
        session.add(ApiKey(id=new_id("key"), project=project, digest=_digest(key)))
    return key


def project_of(store: Store, key: str) -> str | None:
    with store.transaction() as session:
        return session.scalar(select(ApiKey.project).where(ApiKey.digest == _digest(key)))


def ensure_local_key(store: Store) -> str:
    """The key that the command line finds on this machine, made on the first start."""
    file = store.settings.local_key_file
    if file.exists() and project_of(store, key := file.read_text().strip()):
        return key
    key = create_key(store)
    file.touch(mode=0o600)
    file.write_text(f"{key}\n")
    return key


def _digest(key: str) -> str:
    # A key has 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()

"""Dashboard sessions. Each is a row, so that signing out ends every copy of its token."""

import secrets
from datetime import timedelta

from sqlalchemy import delete, select

from unskew_store.keys import digest, find_key
from unskew_store.records import ApiKey, DashboardSession, now
from unskew_store.store import Store

LIFETIME = timedelta(hours=12)


def open_session(store: Store, secret: str) -> str | None:
    """A new token for an API key, or the same one for a live session's token."""
    if not (key := find_key(store, secret)):
        return secret if key_of_session(store, secret) else None
    token = secrets.token_urlsafe(32)
    with store.transaction() as session:
        session.execute(delete(DashboardSession).where(DashboardSession.expires_at < now()))
        session.add(
            DashboardSession(digest=digest(token), key_id=key.id, expires_at=now() + LIFETIME)
        )
    return token


def key_of_session(store: Store, token: str) -> ApiKey | None:
    live = select(ApiKey).join(DashboardSession).where(DashboardSession.expires_at > now())
    with store.transaction() as session:
        return session.scalar(live.where(DashboardSession.digest == digest(token)))


def close_session(store: Store, token: str) -> None:
    with store.transaction() as session:
        session.execute(delete(DashboardSession).filter_by(digest=digest(token)))

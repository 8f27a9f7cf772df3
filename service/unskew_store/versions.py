"""Number the versions of a name, and remember when a newer version was refused or failed."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from unskew_schemas.base import Notice
from unskew_store.database import upsert
from unskew_store.records import LastVersion, Versioned, now
from unskew_store.store import Store


def add_version(session: Session, resource: Versioned) -> None:
    key = {"project": resource.project, "resource": resource.__tablename__, "name": resource.name}
    first = upsert(session, LastVersion).values(**key, version=1)
    counted = first.on_conflict_do_update(
        index_elements=list(key), set_={"version": LastVersion.version + 1}
    )
    resource.version = session.scalars(counted.returning(LastVersion.version)).one()
    session.add(resource)
    session.flush()


def record_refusal(
    store: Store, project: str, kind: type[Versioned], name: str, cause: str
) -> None:
    """Remember a refused request. It takes no version number, and a new name needs no record."""
    named = update(LastVersion).filter_by(project=project, resource=kind.__tablename__, name=name)
    refusal = f"was refused on {now():%Y-%m-%d at %H:%M} UTC: {cause}".replace("\0", "")
    with store.transaction() as session:
        session.execute(named.values(refused_after=LastVersion.version, refusal=refusal))


def doubt_about_latest(session: Session, latest: Versioned) -> Notice | None:
    """A notice if something newer than what `name@latest` found was refused or has failed."""
    kind, name = type(latest), latest.name
    last = session.get(LastVersion, (latest.project, kind.__tablename__, name))
    failures = select(kind).filter_by(project=latest.project, name=name, state="failed")
    newer = failures.where(kind.version > latest.version).order_by(kind.version.desc())
    if last and (last.refused_after or 0) >= latest.version:
        event = f"a newer one {last.refusal}"
    elif (failed := session.scalar(newer.limit(1))) and failed.error:
        event = f"{name}@{failed.version} failed: {failed.error['detail']}"
    else:
        return None
    used = f"This job used the older {kind.__name__.lower()} {name}@{latest.version}"
    return Notice(code="newer_upload_refused", message=f"{used}, because {event}")

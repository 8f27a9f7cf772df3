"""Number the versions of a name."""

from sqlalchemy.orm import Session

from unskew_store.database import upsert
from unskew_store.records import LastVersion, Versioned


def add_version(session: Session, resource: Versioned) -> None:
    key = {"project": resource.project, "resource": resource.__tablename__, "name": resource.name}
    first = upsert(session, LastVersion).values(**key, version=1)
    counted = first.on_conflict_do_update(
        index_elements=list(key), set_={"version": LastVersion.version + 1}
    )
    resource.version = session.scalars(counted.returning(LastVersion.version)).one()
    session.add(resource)
    session.flush()

"""Connect to SQLite or Postgres, and cover the few places where they differ."""

from datetime import UTC, datetime
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Engine,
    create_engine,
    event,
    func,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from unskew_store.records import Record
from unskew_store.settings import Settings

MIGRATION_LOCK = 0x756E736B6577


def connect(settings: Settings) -> Engine:
    local = URL.create("sqlite", database=str(settings.home / "unskew.db"))
    url = make_url(settings.database_url or local)
    # Parameters can hold users' values, so keep them out of error messages and logs.
    if url.get_backend_name() != "sqlite":
        # A frozen process must not hold its locks for longer than it would hold a job.
        milliseconds = max(int(settings.lease_seconds * 1000), 5000)
        patience = f"-c idle_in_transaction_session_timeout={milliseconds}"
        options = " ".join([*url.normalized_query.get("options", ()), patience])
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_pre_ping=True,
            connect_args={"connect_timeout": 5, "options": options, "tcp_user_timeout": 30_000},
            pool_size=10,
        )
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 30})
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def migrate(engine: Engine) -> None:
    """Bring the schema up to date. Processes that start together take turns."""
    with engine.begin() as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(func.pg_advisory_xact_lock(MIGRATION_LOCK).select())
        command.upgrade(migrations(connection), "head")


def migrations(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "unskew_migrations:.")
    return config


def clock(session: Session) -> ColumnElement[float]:
    """Seconds since 1970. Workers' clocks may disagree, so leases use the database's."""
    if session.get_bind().dialect.name == "sqlite":
        return (func.julianday("now", type_=Double) - 2440587.5) * 86400
    return func.date_part("epoch", func.clock_timestamp(), type_=Double)


def database_time(session: Session) -> datetime:
    return datetime.fromtimestamp(session.scalars(select(clock(session))).one(), UTC)


def upsert(session: Session, record: type[Record]) -> sqlite.Insert | postgresql.Insert:
    dialect = sqlite if session.get_bind().dialect.name == "sqlite" else postgresql
    statement: sqlite.Insert | postgresql.Insert = dialect.insert(record)
    return statement


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")

"""Connect to SQLite or Postgres, and cover the few places where they differ."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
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
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from unskew_store.records import Record
from unskew_store.settings import Settings

# The id of the Postgres lock that migrations take turns on: "unskew" in ASCII.
MIGRATION_LOCK = 0x756E736B6577
MIGRATION_IDLE_SECONDS = 120
SQLITE_FILE = "unskew.db"


def connect(settings: Settings) -> Engine:
    url = make_url(settings.database_url or sqlite_url(settings.home))
    # Parameters can hold users' values, so keep them out of error messages and logs.
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 30})
        event.listen(engine, "connect", _configure_sqlite)
        return engine
    # Nothing may outlast a transaction, since a pooler such as PgBouncer can give the next one
    # another connection. That rules out prepared statements and settings for the session.
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        connect_args={"connect_timeout": 5, "tcp_user_timeout": 30_000, "prepare_threshold": None},
        pool_size=10,
    )
    # A frozen process must not hold its locks for longer than it would hold a job.
    seconds = max(settings.lease_seconds, 5)
    event.listen(engine, "begin", lambda connection: limit_idle_time(connection, seconds))
    return engine


def sqlite_url(home: Path) -> URL:
    return URL.create("sqlite", database=str(home / SQLITE_FILE))


def limit_idle_time(connection: Connection, seconds: float) -> None:
    """Postgres ends this transaction after a pause of that length. 0 is no limit."""
    milliseconds = int(seconds * 1000)
    connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}")


def disconnect(engine: Engine) -> None:
    """Leaves all of a SQLite database in its one file, even if others still have it open."""
    if engine.name == "sqlite":
        with suppress(OperationalError), engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(FULL)")
    engine.dispose()


def migrate(engine: Engine, revision: str = "head") -> None:
    """Bring the schema up to date. Processes that start together take turns."""
    with engine.begin() as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            limit_idle_time(connection, MIGRATION_IDLE_SECONDS)
            connection.execute(func.pg_advisory_xact_lock(MIGRATION_LOCK).select())
        command.upgrade(migrations(connection), revision)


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

"""Alembic migrations. `unskew_store.database.migrate` runs them."""

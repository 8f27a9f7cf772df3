"""Schedules, webhooks and their deliveries."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _create_owned(
        "schedules",
        sa.Column("name", sa.String()),
        sa.Column("cron", sa.String(), nullable=False),
        sa.Column("timezone", sa.String(), nullable=False),
        sa.Column("job", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("next_due_at", sa.DateTime(timezone=True), nullable=False, index=True),
    )
    op.add_column("jobs", sa.Column("schedule_id", sa.String()))
    op.add_column("jobs", sa.Column("due_at", sa.DateTime(timezone=True)))
    op.create_index("ix_jobs_due", "jobs", ["schedule_id", "due_at"], unique=True)
    _create_owned(
        "webhooks",
        sa.Column("url", sa.String(), nullable=False),
        sa.Column("events", sa.JSON(), nullable=False),
        sa.Column("secret", sa.String(), nullable=False),
    )
    of_webhook = sa.ForeignKey("webhooks.id", ondelete="CASCADE")
    _create_owned(
        "deliveries",
        sa.Column("webhook_id", sa.String(), of_webhook, nullable=False, index=True),
        sa.Column("payload", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("attempts", sa.JSON(), nullable=False),
        sa.Column("next_attempt", sa.Double(), index=True),
    )


def _create_owned(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column(
            "project", sa.String(), sa.ForeignKey("projects.name"), nullable=False, index=True
        ),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        *columns,
    )

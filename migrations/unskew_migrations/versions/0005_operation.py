"""Read-only keys, fair turns, the GPU queue, and blobs that may need erasing."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("name", sa.String()))
    op.add_column(
        "api_keys", sa.Column("read_only", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column(
        "projects", sa.Column("last_served", sa.Double(), nullable=False, server_default="0")
    )
    op.add_column("jobs", sa.Column("queue", sa.String(), nullable=False, server_default="cpu"))
    op.add_column("jobs", sa.Column("machine", sa.String()))
    op.create_index("ix_jobs_finished_at", "jobs", ["finished_at"])
    op.create_table(
        "queue_watches",
        sa.Column("queue", sa.String(), primary_key=True),
        sa.Column("seen", sa.Double(), nullable=False),
    )
    op.create_table(
        "loose_blobs",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("shelf", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("check_after", sa.Double(), nullable=False, index=True),
    )

"""Small copies of results, refused uploads, dashboard sessions, and hashes of typed tables."""

import sqlalchemy as sa
from alembic import op

from unskew_store import results

revision = "0006"
down_revision = "0005"

JSON = sa.JSON(none_as_null=True)
JOBS = sa.table(
    "jobs",
    *(sa.column(name) for name in ("id", "kind", "state")),
    *(sa.column(name, JSON) for name in ("result", "error", "overview", "figures")),
)
DATASETS = sa.table(
    "datasets",
    *(sa.column(name) for name in ("id", "job_id", "derived_from")),
    sa.column("spec", JSON),
)
MODELS = sa.table(
    "models",
    sa.column("id"),
    sa.column("sha256"),
    sa.column("recipe", JSON),
    sa.column("fit", JSON),
)


def upgrade() -> None:
    for name in ("overview", "figures", "doubts"):
        op.add_column("jobs", sa.Column(name, sa.JSON()))
    op.add_column("datasets", sa.Column("table_sha256", sa.String()))
    op.add_column("last_versions", sa.Column("refused_after", sa.Integer()))
    op.add_column("last_versions", sa.Column("refusal", sa.String()))
    op.alter_column("loose_blobs", "shelf", new_column_name="kind")
    op.create_table(
        "dashboard_sessions",
        sa.Column("digest", sa.String(), primary_key=True),
        sa.Column(
            "key_id", sa.String(), sa.ForeignKey("api_keys.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    )
    _fill_small_columns(op.get_bind())
    _inherit_missing_words(op.get_bind())
    _keep_features(op.get_bind())


def _keep_features(connection: sa.Connection) -> None:
    """The default features leave out more ids now, and a fitted model must stay the same model."""
    for model in connection.execute(sa.select(MODELS).where(MODELS.c.sha256.is_(None))).all():
        if model.fit and not model.recipe.get("features"):
            recipe = model.recipe | {"features": model.fit["features"]}
            connection.execute(
                sa.update(MODELS).where(MODELS.c.id == model.id).values(recipe=recipe)
            )


def _fill_small_columns(connection: sa.Connection) -> None:
    succeeded = sa.select(JOBS.c.id, JOBS.c.kind).where(JOBS.c.state == "succeeded")
    # One result at a time, since each can be tens of megabytes.
    for job_id, kind in connection.execute(succeeded).all():
        result = connection.scalar(sa.select(JOBS.c.result).where(JOBS.c.id == job_id))
        change = sa.update(JOBS).where(JOBS.c.id == job_id)
        if results.parse(kind, result):
            connection.execute(change.values(results.small_columns(result)))
        else:
            connection.execute(change.values(state="failed", error=results.UNREADABLE))


def _inherit_missing_words(connection: sa.Connection) -> None:
    """Oldest first, so that a repair of a repaired dataset inherits them too."""
    repaired = sa.select(DATASETS).where(DATASETS.c.derived_from.is_not(None))
    for dataset in connection.execute(repaired.order_by(DATASETS.c.id)).all():
        source = sa.select(DATASETS.c.spec).where(DATASETS.c.id == dataset.derived_from)
        if (spec := connection.scalar(source)) is None:
            # The source was deleted, but the repair's plan has a copy of its spec.
            result = connection.scalar(sa.select(JOBS.c.result).where(JOBS.c.id == dataset.job_id))
            spec = (result or {}).get("plan", {}).get("spec", {})
        if words := spec.get("missing"):
            change = sa.update(DATASETS).where(DATASETS.c.id == dataset.id)
            connection.execute(change.values(spec={"missing": words}))

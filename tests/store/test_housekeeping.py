from datetime import timedelta

import pytest
from alembic import command
from sqlalchemy import select, text, update

from tests.support.deployments import Deployment
from tests.support.servers import postgres_database
from unskew_store import dispatch, erasure, jobs
from unskew_store.database import connect, migrations
from unskew_store.keys import create_key, list_keys
from unskew_store.records import Dataset, Job, Model, now
from unskew_store.settings import Settings
from unskew_worker.sweeper import sweep


def add(store, project="default", **request):
    with store.transaction() as session:
        return jobs.add(session, project, "explain", request, []).id


def stored(store, kind):
    with store.transaction() as session:
        return session.scalars(select(kind)).all()


def test_a_project_with_a_long_queue_takes_turns_with_the_others(store):
    create_key(store, "small")
    for project in ["default"] * 5 + ["small"] * 2:
        add(store, project)
    served = []
    for _ in range(5):
        job = dispatch.claim_next(store)
        jobs.succeed(store, job, {}, lambda session: None)
        served.append(job.project)
    assert served == ["default", "small", "default", "small", "default"]


def test_gpu_jobs_wait_for_a_gpu_worker_and_fail_without_one(store):
    first, _ = add(store, device="cuda"), add(store, device="cuda")
    assert dispatch.claim_next(store, ["cpu"]) is None
    store.settings.lease_seconds = 60
    assert dispatch.claim_next(store, ["cpu", "gpu"]).id == first
    sweep(store)
    assert [job.error["code"] for job in stored(store, Job) if job.id != first] == ["no_gpu_worker"]


def test_old_results_go_only_if_retention_is_set(store):
    old, new = add(store), add(store)
    for job_id in (old, new):
        jobs.cancel(store, job_id)
    with store.transaction() as session:
        session.execute(update(Job).filter_by(id=old).values(finished_at=now() - timedelta(31)))
    sweep(store)
    assert len(stored(store, Job)) == 2
    store.settings.retention_days = 30
    sweep(store)
    assert [job.id for job in stored(store, Job)] == [new]


def test_a_blob_is_erased_if_its_writer_died_and_kept_if_it_has_an_owner(store, tmp_path):
    owner = add(store)
    for key in (owner, "job_never_committed"):
        with store.transaction() as session:
            erasure.note(session, "influence", key, delay=-1)
        with store.blobs.scratch() as scratch:
            (scratch / "file").write_text("x")
            store.blobs.keep(scratch / "file", "influence", key)
    sweep(store)
    assert [path.name for path in (tmp_path / "blobs/influence").iterdir()] == [owner]


FIRST_SCHEMA_ROWS = [
    "projects VALUES ('p')",
    "api_keys (id, project, created_at, digest) VALUES ('key_1', 'p', :at, 'd')",
    """datasets (id, project, created_at, name, version, state, spec, sha256, profile)
       VALUES ('ds_1', 'p', :at, 'loans', 3, 'ready', '{}', 'abc', '{"rows": 7}')""",
    """models (id, project, created_at, name, version, state, train_dataset_id, recipe)
       VALUES ('model_1', 'p', :at, 'loans', 1, 'ready', 'ds_1', '{"label": "y"}')""",
    """jobs (id, project, created_at, kind, request, state, progress, attempt, crashes, lost_leases)
       VALUES ('job_1', 'p', :at, 'explain', '{"k": 2}', 'queued', 0, 0, 0, 0)""",
]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_migrations_keep_the_data_of_the_first_schema(database, tmp_path):
    with Deployment(tmp_path) as deployment:
        url = deployment.enter_context(postgres_database()) if database == "postgres" else None
        deployment.settings["database_url"] = url
        engine = connect(Settings(**deployment.settings))
        with engine.begin() as connection:
            command.upgrade(migrations(connection), "0001")
            for rows in FIRST_SCHEMA_ROWS:
                connection.execute(text(f"INSERT INTO {rows}"), {"at": "2027-01-01 00:00:00"})
        engine.dispose()

        store = deployment.store
        assert [(key.id, key.read_only) for key in list_keys(store, "p")] == [("key_1", False)]
        assert [(each.version, each.profile) for each in stored(store, Dataset)] == [
            (3, {"rows": 7})
        ]
        assert [(each.recipe, each.sha256) for each in stored(store, Model)] == [
            ({"label": "y"}, None)
        ]
        assert dispatch.claim_next(store).request == {"k": 2}


def test_jobs_know_how_many_share_their_machine(store):
    for _ in range(3):
        add(store)
    claimed = [dispatch.claim_next(store, machine=name) for name in ("one", "one", "two")]
    assert [dispatch.running_beside(store, job) for job in claimed] == [2, 2, 1]

import time
from concurrent.futures import ThreadPoolExecutor

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from unskew_store import jobs
from unskew_store.dispatch import claim_next
from unskew_store.records import Job, Record


def add_job(store):
    with store.transaction() as session:
        return jobs.add(session, "default", "explain", {}, [])


def reread(store, job):
    with store.transaction() as session:
        return session.get(Job, job.id)


def lose_lease(store):
    time.sleep(0.03)
    jobs.sweep(store)


def test_migrations_give_the_schema_that_the_code_expects(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Record.metadata) == []


def test_racing_workers_claim_each_job_once(store):
    added = [add_job(store).id for _ in range(20)]
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda _: claim_next(store), range(30)))
    assert sorted(claim.id for claim in claims if claim) == added


def test_an_attempt_that_lost_its_lease_can_write_nothing(store):
    job, saved = add_job(store), []
    stale = claim_next(store)
    lose_lease(store)
    fresh = claim_next(store)
    assert not jobs.renew(store, stale, 0.5, "late")
    jobs.succeed(store, stale, {"by": "stale"}, saved.append)
    assert (reread(store, job).state, saved) == ("running", [])
    jobs.succeed(store, fresh, {"by": "fresh"}, saved.append)
    assert (reread(store, job).result, len(saved)) == ({"by": "fresh"}, 1)


def test_a_live_lease_is_left_alone(store):
    store.settings.lease_seconds = 60
    job = add_job(store)
    claim_next(store)
    lose_lease(store)
    assert reread(store, job).state == "running"


def test_crashes_and_lost_workers_are_counted_apart(store):
    job = add_job(store)
    for _ in range(jobs.MAX_CRASHES + 1):
        claim_next(store)
        lose_lease(store)
    for _ in range(jobs.MAX_CRASHES):
        assert reread(store, job).state == "queued"
        jobs.retry_after_crash(store, claim_next(store), jobs.failure("crashed", "It died."))
    assert reread(store, job).error["code"] == "crashed"


def test_a_job_that_keeps_losing_workers_ends(store):
    job = add_job(store)
    for _ in range(jobs.MAX_LOST_LEASES):
        assert claim_next(store)
        lose_lease(store)
    assert reread(store, job).error["code"] == "workers_lost"

"""What becomes of the jobs in a store of an older format."""

from contextlib import closing, contextmanager

import pytest
from sqlalchemy import MetaData, text

from wakeful import At, Cron, Every, Job, Reminder, Scheduler, StoreError
from wakeful.model.home import default_store
from wakeful.store.schema import REVISIONS, migrate
from wakeful.store.store import _database_at
from wakeful.system.clock import Clock

pytestmark = pytest.mark.both_databases


@contextmanager
def opened(store):
    with closing(_database_at(store, Clock())) as database, database.migrating() as connection:
        yield connection


def tables(connection):
    found = MetaData()
    found.reflect(connection)
    return found.tables


def contents():
    with opened(default_store()) as connection:
        return {name: connection.execute(table.select()).all() for name, table in tables(connection).items()}


@pytest.fixture
def old_store(sandbox):
    """Gives the default store an older format and three jobs, as far as that format has columns for them."""

    def make(revision):
        scheduler = sandbox(store="model.db").scheduler
        schedules = {"at": At("in 90m"), "cron": Cron("0 10 * * *", tz="Asia/Tokyo"), "every": Every("50m")}
        jobs = scheduler.add_many(Job(name, schedule, Reminder("r")) for name, schedule in schedules.items())
        with opened("model.db") as connection:
            rows = connection.execute(text("SELECT * FROM jobs")).mappings().all()
        with opened(default_store()) as connection:
            migrate(connection, revision)
            table = tables(connection)["jobs"]
            connection.execute(table.insert(), [{column.name: row[column.name] for column in table.c} for row in rows])
        return jobs

    return make


@pytest.mark.parametrize("revision", REVISIONS[:-1])
def test_an_upgrade_keeps_every_job_and_its_next_time(old_store, sandbox, revision):
    jobs = old_store(revision)
    box = sandbox(store=default_store())
    assert [job.to_json() for job in box.scheduler.jobs()] == [job.to_json() for job in jobs]
    box.advance(minutes=95)
    assert {run.job: run.started_at for run in box.scheduler.runs()} == {job.name: job.next_run_at for job in jobs}


def test_an_upgrade_that_fails_half_way_changes_nothing(old_store):
    old_store(REVISIONS[0])
    with opened(default_store()) as connection:
        # A later format makes a table of this name, after the earlier ones have changed `jobs`.
        connection.execute(text("CREATE TABLE spending (mine TEXT)"))
    before = contents()
    with pytest.raises(StoreError, match="spending"):
        Scheduler()
    assert contents() == before

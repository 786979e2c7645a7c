import sqlite3
import stat
from contextlib import closing

import pytest

from wakeful import Every, InvalidInput, Job, Reminder, Scheduler, StoreError


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def filled(path):
    with Scheduler(path) as scheduler:
        scheduler.add_many(Job(f"job-{n}", Every("1h"), Reminder("r" * 200)) for n in range(200))
    return path


def test_the_store_is_durable_and_its_owners_alone(tmp_path):
    with Scheduler(tmp_path / "new folder" / "what?#%20.db") as scheduler, scheduler._runtime.store.write() as tx:
        connection = tx.jobs._execute.__self__
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "new folder").iterdir()}
    assert modes == {f"what?#%20.db{suffix}": 0o600 for suffix in ("", "-wal", "-shm")}


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"these are my notes, not a database\n" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:-30_000] + b"\xff" * 30_000,
        lambda data: bytes(100) + data[100:],
    ],
    ids=["other file", "cut short", "overwritten", "no header"],
)
def test_a_damaged_store_is_an_error_and_keeps_its_bytes(tmp_path, damage):
    path = filled(tmp_path / "jobs.db")
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(StoreError, match=r"damaged.*left as it is"):
        Scheduler(path)
    assert path.read_bytes() == damaged


def test_another_programs_database_is_left_alone(tmp_path):
    sql(tmp_path / "app.db", "CREATE TABLE jobs (title)")
    before = (tmp_path / "app.db").read_bytes()
    with pytest.raises(StoreError, match="not a wakeful store"):
        Scheduler(tmp_path / "app.db")
    assert (tmp_path / "app.db").read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        "definition = '{\"name\":'",
        "definition = x'ff00fe'",
        "definition = CAST(x'ff00fe' AS TEXT)",
        "definition = '[]'",
        "definition = replace(definition, 'UTC', 'Mars/Olympus')",
        "definition = replace(definition, 'reminder', 'telepathy')",
        "cursor = 'soon'",
        "next_run_at = 'soon'",
    ],
)
def test_an_unreadable_job_is_listed_as_such_and_stops_no_other(sandbox, tmp_path, damage):
    path = tmp_path / "jobs.db"
    box = sandbox(store=path)
    box.scheduler.add_many(Job(name, Every("1m"), Reminder("r")) for name in ("bad", "good"))
    sql(path, f"UPDATE jobs SET {damage} WHERE name = 'bad'")
    row = "SELECT hex(definition), cursor, next_run_at, state FROM jobs WHERE name = 'bad'"
    before = sql(path, row)
    box.advance(minutes=3)
    assert box.history("good") == [("ok", 1)] * 3
    assert [job.to_json()["state"] for job in box.scheduler.jobs()] == ["unreadable", "active"]
    assert box.scheduler.why("bad").next[0].code == "unreadable"
    assert sql(path, row) == before
    box.scheduler.add(Job("bad", Every("1m"), Reminder("mended")), replace=True)
    box.advance(minutes=1)
    assert box.history("bad") == [("ok", 1)]


def test_a_backup_overwrites_nothing_unasked_and_never_the_store(scheduler, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InvalidInput, match="exists"):
        scheduler.backup(tmp_path / "notes")
    with pytest.raises(InvalidInput, match="the store itself"):
        scheduler.backup("home/wakeful.db", replace=True)
    with pytest.raises(StoreError, match="cannot be written"):
        scheduler.backup("nowhere/copy.db")
    assert (tmp_path / "notes").read_text() == "mine"
    scheduler.backup(tmp_path / "notes", replace=True)
    assert (tmp_path / "notes").read_bytes().startswith(b"SQLite")


@pytest.mark.parametrize(("damage", "history"), [("occurrences = 0", 2), ("failures = 'x', runs = 'y'", 5)])
def test_a_job_with_bad_counters_stops_no_other(sandbox, tmp_path, damage, history):
    box = sandbox(store=tmp_path / "jobs.db")
    box.scheduler.add_many(Job(name, Every("1m"), Reminder("r")) for name in ("bad", "good", "fine"))
    box.advance(minutes=2)
    sql(tmp_path / "jobs.db", f"UPDATE jobs SET {damage} WHERE name = 'bad'")
    box.advance(minutes=3)
    assert [len(box.history(job)) for job in ("bad", "good", "fine")] == [history, 5, 5]
    assert [box.scheduler.get(job).occurrences for job in ("good", "fine")] == [5, 5]

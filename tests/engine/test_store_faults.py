"""The engine on the real clock and a real file, which is then locked, filled or made read-only."""

import sqlite3
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta

import pytest
from sqlalchemy import event

from support.waiting import ended, lines_of, until
from wakeful import At, Call, Command, Every, Job, Reminder, Scheduler, StoreError
from wakeful.engine import engine
from wakeful.store import sqlite


def events(caplog, name):
    return [record.facts for record in caplog.records if getattr(record, "event", None) == name]


@contextmanager
def locked(scheduler):
    with closing(sqlite3.connect(scheduler._runtime.store.location, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def with_pragma(pragma):
    """Root ignores permissions and a test cannot fill the disk, so SQLite itself is told to refuse."""

    @contextmanager
    def fault(scheduler):
        def limit(connection, *_):
            if not is_over:
                connection.execute(pragma)

        # The listener stays, since removing one is not safe while another thread calls it.
        is_over = False
        event.listen(scheduler._runtime.store._database._engine, "checkout", limit)
        yield
        is_over = True

    return fault


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (locked, "is locked"),
        (with_pragma("PRAGMA max_page_count=1"), "is full"),
        (with_pragma("PRAGMA query_only=ON"), "is read-only"),
    ],
    ids=["locked", "full", "read-only"],
)
def test_a_result_is_kept_until_the_store_can_take_it(tmp_path, monkeypatch, caplog, fault, said):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.5)
    script = "echo >>started; until [ -e go ]; do sleep 0.02; done; seq 20000; echo >>done"
    with Scheduler(tmp_path / "jobs.db") as scheduler, scheduler.running():
        scheduler.add(Job("j", At("now"), Command(script)))
        until(lambda: lines_of(tmp_path / "started"))
        with fault(scheduler):
            (tmp_path / "go").touch()
            until(lambda: lines_of(tmp_path / "done"))
            until(
                lambda: [
                    e for e in events(caplog, "store.unavailable") if e["service"] == "recorder" and said in e["error"]
                ]
            )
            with pytest.raises(StoreError, match=said):
                scheduler.add(Job("refused", At("in 1h"), Reminder("r" * 100_000)))
            assert [run.status for run in scheduler.runs("j")] == ["running"]
        (run,) = ended(scheduler, "j")
        assert (run.status, run.output.split()[-1]) == ("ok", "20000")
        assert "".join(entry.text for entry in scheduler.logs(run)) == run.output
        # A connection that met the fault may fail once more before it is replaced.
        with suppress(StoreError):
            scheduler.add(after := Job("after", Every("1h", now=True), Reminder("r")))
        scheduler.add(after)
        assert ended(scheduler, "after")[0].status == "ok"
    assert len(lines_of(tmp_path / "started")) == 1
    assert events(caplog, "engine.recovered")


def test_an_engine_that_starts_on_a_locked_store_waits_for_it(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.1)
    with Scheduler(tmp_path / "jobs.db") as scheduler, closing(sqlite3.connect(tmp_path / "jobs.db")) as other:
        scheduler.add(Job("j", At("now"), Reminder("r")))
        other.execute("BEGIN IMMEDIATE")
        with scheduler.running():
            until(lambda: events(caplog, "store.unavailable"))
            other.rollback()
            assert ended(scheduler, "j")[0].status == "ok"


def test_an_engine_that_could_not_sign_off_is_reaped_though_its_process_lives(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.5)
    monkeypatch.setattr(engine, "LAST_TRIES", timedelta())
    with Scheduler("jobs.db", config={"engine": {"settle": "0s", "shutdown": "0s"}}) as scheduler:
        scheduler.add(Job("j", At("now"), Call("asyncio:sleep", args=[600])))
        with ExitStack() as lock, scheduler.running():
            until(lambda: scheduler.runs(status="running"))
            lock.enter_context(locked(scheduler))
        assert ([run.status for run in scheduler.runs()], scheduler.status().alive) == (["running"], False)
        with scheduler.running():
            assert ended(scheduler, "j")[0].status == "interrupted"
    assert not list(tmp_path.glob("*-engine-*"))

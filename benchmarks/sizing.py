"""What a job and a run cost a PostgreSQL store, in rows, bytes and transactions."""

import time

import psycopg

from benchmarks.agent import use_model
from benchmarks.postgres import new_database
from benchmarks.report import table
from benchmarks.trial import Trial
from support.model_server import ModelServer
from support.postgres import INITDB, Postgres
from wakeful import Call, Every, Job, Prompt

TABLES = ("jobs", "runs", "logs", "deliveries", "spending")
TEXT = "Some words of a prompt or an answer. " * 14


def stand(url):
    """Each table's rows and bytes, with its indexes and without dead rows; the transactions that wrote; the WAL."""
    with psycopg.connect(url, autocommit=True) as database:
        transactions, wal = database.execute("SELECT txid_current(), pg_current_wal_lsn() - '0/0'").fetchone()
        database.execute("VACUUM FULL " + ", ".join(f"wakeful.{name}" for name in TABLES))
        sizes = [
            database.execute(
                f"SELECT count(*), pg_total_relation_size('wakeful.{name}') FROM wakeful.{name}"
            ).fetchone()
            for name in TABLES
        ]
        after = database.execute("SELECT txid_current(), pg_current_wal_lsn() - '0/0'").fetchone()
    return sizes, (transactions, wal), after


def cost(origin, server, count, action, deliver):
    """One run at a time, since a burst shares its transactions."""
    with Trial(store=new_database(origin)) as trial:
        use_model(trial, server)
        with trial.scheduler() as scheduler:
            empty = stand(trial.store)[0]
            targets = [f"file:{trial.home}/answers"] * deliver
            jobs = scheduler.add_many(Job(f"job{n}", Every("1d"), action, deliver=targets) for n in range(count))
            before, _, start = stand(trial.store)
            with trial.serving():
                for job in jobs:
                    scheduler.edit(job, schedule=Every("1d", now=True))
                    while (
                        not (runs := scheduler.runs(job))
                        or not runs[0].finished_at
                        or scheduler.deliveries(status="pending")
                    ):
                        time.sleep(0.005)
            after, end, _ = stand(trial.store)
    rows, size = (sum(a[n] - b[n] for a, b in zip(after[1:], before[1:], strict=True)) / count for n in (0, 1))
    # Less the edit that made each one due.
    transactions = (end[0] - start[0]) / count - 1
    figures = [(before[0][1] - empty[0][1]) / count, size, (end[1] - start[1]) / count]
    return [f"{figures[0]:,.0f}", f"{rows:.1f}", f"{figures[1]:,.0f}", f"{transactions:.1f}", f"{figures[2]:,.0f}"]


def measure(plan):
    if not INITDB:
        return "Sizes were not measured: install PostgreSQL's server (Debian: `apt install postgresql`)."
    count = plan.size(100, 5)
    with Postgres() as postgres, ModelServer() as server:
        origin, server.default = f"postgresql://tester@127.0.0.1:{postgres.port}", TEXT
        kinds = {"A call": (Call("time:time"), False), "A prompt, delivered": (Prompt(TEXT), True)}
        rows = [[name, *cost(origin, server, count, *kind)] for name, kind in kinds.items()]
    return table(
        "The size of a job and of a run on PostgreSQL",
        ["", "Bytes a job", "Rows a run", "Bytes a run", "Transactions a run", "WAL bytes a run"],
        rows,
        f"Means over {count} jobs that each ran once, one at a time, with indexes. The prompt and its answer have "
        f"{len(TEXT)} bytes each, and it makes one model request.",
    )

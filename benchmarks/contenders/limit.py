"""The limit: a burst's transactions in bare sqlite3, with narrow rows, no threads and no rules. Prints the due time."""

import sqlite3
import sys
import time

from benchmarks.calls import record

TICK, SLOTS = 500, 32
SCHEMA = """
PRAGMA journal_mode=WAL;
PRAGMA synchronous=FULL;
CREATE TABLE jobs (id INTEGER PRIMARY KEY, next_run_at REAL, last_status TEXT);
CREATE INDEX jobs_due ON jobs (next_run_at) WHERE next_run_at IS NOT NULL;
CREATE TABLE runs (seq INTEGER PRIMARY KEY, job, scheduled_for, status, started_at, finished_at);
CREATE UNIQUE INDEX runs_once ON runs (job, scheduled_for);
CREATE INDEX runs_line ON runs (seq) WHERE status = 'queued';
"""


def tick(database):
    with database:
        database.execute("BEGIN IMMEDIATE")
        query = "SELECT id, next_run_at FROM jobs WHERE next_run_at <= ? ORDER BY next_run_at LIMIT ?"
        due = database.execute(query, (time.time(), TICK)).fetchall()
        database.executemany("INSERT INTO runs (job, scheduled_for, status) VALUES (?, ?, 'queued')", due)
        database.executemany("UPDATE jobs SET next_run_at = NULL WHERE id = ? AND next_run_at = ?", due)
    return due


def claim(database):
    with database:
        return database.execute(
            "UPDATE runs SET status = 'running', started_at = ? WHERE seq IN "
            "(SELECT seq FROM runs WHERE status = 'queued' ORDER BY seq LIMIT ?) RETURNING seq, job",
            (time.time(), SLOTS),
        ).fetchall()


def finish(database, runs):
    with database:
        ends = [(time.time(), seq) for seq, _ in runs]
        database.executemany("UPDATE runs SET status = 'ok', finished_at = ? WHERE seq = ?", ends)
        database.executemany("UPDATE jobs SET last_status = 'ok' WHERE id = ?", [(job,) for _, job in runs])


if __name__ == "__main__":
    database = sqlite3.connect(sys.argv[1], isolation_level="IMMEDIATE")
    database.executescript(SCHEMA)
    with database:
        database.executemany("INSERT INTO jobs VALUES (?, 0, NULL)", [(n,) for n in range(int(sys.argv[2]))])
    print(time.time())
    while tick(database):
        pass
    while runs := claim(database):
        for _, job in runs:
            record(job)
        finish(database, runs)

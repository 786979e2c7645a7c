"""Loads a sample, and reads all that a store shows through the public API."""

import sqlite3
from contextlib import closing
from pathlib import Path

SAMPLES = Path(__file__).parent


def dump_of(name, path=":memory:"):
    connection = sqlite3.connect(path)
    connection.executescript((SAMPLES / f"{name}.sql").read_text())
    return closing(connection)


def everything(scheduler, now):
    runs, sessions = scheduler.runs(), scheduler.sessions()
    return {
        "jobs": {job.id: job.to_json(now) for job in scheduler.jobs(all=True)},
        "runs": {run.id: run.to_json() for run in runs},
        "logs": {run.id: [entry.to_json() for entry in scheduler.logs(run)] for run in runs},
        "sessions": {session.key: session.to_json() for session in sessions},
        "turns": {session.key: [turn.to_json() for turn in scheduler.turns(session.key)] for session in sessions},
        "usage": {
            by: {str(key): total.to_json() for key, total in scheduler.usage(by=by).items()}
            for by in ("job", "owner", "model", "day")
        },
    }

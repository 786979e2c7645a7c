"""What the engine asks at every step must not grow with the number of jobs or with history."""

import re

from wakeful import At, Every, Job, Prompt, Reminder
from wakeful.testing import FakeAgent

# These hold only the rows that are queued or running, or first in line.
SMALL_INDEXES = ("runs_running", "runs_queued", "deliveries_heads")


def test_no_step_of_the_engine_scans_jobs_or_runs(sandbox):
    box = sandbox(agent=FakeAgent(ValueError("no"), takes="90s"))
    box.receiver.down.add("https://b.invalid")
    box.scheduler.add(Job("slow", Every("1m"), Prompt("p"), retries=1))
    box.scheduler.add(Job("once", At("in 2m"), Prompt("p"), retries=1))
    box.scheduler.add(
        Job(
            "quick",
            Every("1m"),
            Reminder("r"),
            times=20,
            deliver_on="change",
            deliver=["https://a.invalid", "https://b.invalid"],
        )
    )
    box.advance(seconds=1)
    statements = set()
    with box.scheduler._runtime.store.read() as tx:
        connection = tx._connection.connection.driver_connection
    connection.set_trace_callback(statements.add)
    box.advance(minutes=5)
    box.sleep(minutes=10)
    box.advance(minutes=20)
    connection.set_trace_callback(None)

    steps = {row[3] for statement in statements for row in connection.execute(f"EXPLAIN QUERY PLAN {statement}")}
    assert any("runs_line" in step for step in steps)
    assert [
        s for s in steps if re.match("SCAN (jobs|runs|other|deliveries)", s) and not s.endswith(SMALL_INDEXES)
    ] == []
    assert [s for s in steps if re.search(r"_(by_job|by_status|once) \(\w+=\?\)", s)] == []

"""How long pages and the API take on a store of 100,000 jobs and a million runs. Give it an empty folder.

The store is kept there, and used again. The first 20 jobs have 10,000 runs each in the last day, which is the most
that pruning leaves, and they are the ones that the timeline's first page shows.
"""

import os
import statistics
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2

from wakeful import Cron, Every, Job, Reminder, Scheduler, Status
from wakeful.ledger.batches import batches
from wakeful.model.delivery import Delivery, DeliveryStatus
from wakeful.model.ids import new_id
from wakeful.model.run import LedgerRun
from wakeful.system.addresses import Address
from wakeful.web.server import listening

JOBS, RUNS, BUSY = 100_000, 1_000_000, 20
TRIES = 7
PATHS = (
    *("/", "/timeline", "/timeline?search=job-0999", "/jobs", "/jobs?search=99999", "/jobs?show=paused"),
    *("/jobs/job-000000", "/jobs/job-099999", "/runs", "/runs?status=failed", "/runs?status=timed_out"),
    *("/runs?status=queued", "/runs?job=job-000000&status=missed", "/deliveries", "/api/v1/jobs?cursor=job-090000"),
    *("/api/v1/runs?cursor=1000", "/api/v1/deliveries?job=job-099999&status=sent", "/api/v1/status"),
    *("/metrics", "/healthz"),
)


def fill(scheduler):
    schedules = [Every("8s")] * BUSY + [Cron(f"{n % 60} {n % 24} * * *") for n in range(JOBS - BUSY)]
    jobs = scheduler.add_many(Job(f"job-{n:06}", when, Reminder("Hello")) for n, when in enumerate(schedules))
    first = datetime.now(UTC) - timedelta(days=1, minutes=5)
    for numbers in batches(range(RUNS)):
        runs, deliveries = [], []
        for n in numbers:
            job, at = jobs[n // 5 % BUSY if n % 5 == 0 else BUSY + n % 99_979], first + timedelta(days=n / RUNS)
            about = {"job": job.name, "job_id": job.id}
            times = {"scheduled_for": at, "started_at": at, "finished_at": at + timedelta(seconds=n % 7)}
            ending = {"status": Status.OK if n % 97 else Status.FAILED, "output": "An answer. " * 20}
            runs.append(LedgerRun(id=new_id(), trigger="schedule", ordinal=n + 1, **about, **times, **ending))
            if n % 4 == 0:
                sent = {"status": DeliveryStatus.SENT, "created_at": at, "finished_at": at, "_queued_at": at}
                where = {"_target": "file:/dev/null", "_queue": "default"}
                deliveries.append(Delivery(id=new_id(), run_id=runs[-1].id, kind="answer", **about, **sent, **where))
        with scheduler._store.write() as tx:
            tx.runs.insert(runs)
            tx.deliveries.insert(deliveries)


def main():
    os.environ |= {"WAKEFUL_HOME": sys.argv[1], "WAKEFUL_TOKEN": (token := new_id())}
    with Scheduler(Path(sys.argv[1], "wakeful.db")) as scheduler:
        if not scheduler.runs(limit=1):
            fill(scheduler)
        with (
            listening(scheduler, Address("127.0.0.1", 0), []) as address,
            httpx2.Client(base_url=f"http://{address}", headers={"authorization": f"Bearer {token}"}) as client,
        ):
            for path in PATHS:
                took, cpu = [], time.process_time()
                for _ in range(TRIES):
                    began = time.perf_counter()
                    response = client.get(path, timeout=60)
                    took.append((time.perf_counter() - began) * 1000)
                cpu = (time.process_time() - cpu) * 1000 / TRIES
                print(f"{response.status_code} median {statistics.median(took):5.0f} ms, CPU {cpu:5.0f} ms  {path}")


if __name__ == "__main__":
    main()

"""How soon an engine in another process starts a run. Times are taken inside the called function."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from wakeful import At, Call, Job, Scheduler

SAMPLES = 200
NOW = Call("time:time")


def delays(scheduler, owner):
    """Seconds from each job's time to its call, once all have run."""
    while scheduler.jobs(owner=owner):
        time.sleep(0.5)
    runs = [run for run in scheduler.runs() if run.job.startswith(owner)]
    return sorted(float(run.output) - run.scheduled_for.timestamp() for run in runs)


def report(what, seconds):
    p50, p99 = statistics.median(seconds), seconds[int(len(seconds) * 0.99) - 1]
    print(f"{what}: p50 {p50 * 1000:.1f} ms, p99 {p99 * 1000:.1f} ms, worst {seconds[-1] * 1000:.1f} ms")


def measure(scheduler):
    start = datetime.now(UTC) + timedelta(seconds=1)
    times = [start + timedelta(milliseconds=103 * n) for n in range(SAMPLES)]
    scheduler.add_many(Job(f"known-{n}", At(when), NOW, owner="known") for n, when in enumerate(times))
    time.sleep((times[-1] - datetime.now(UTC)).total_seconds())
    report("From the due time to the call", delays(scheduler, "known"))

    for n in range(SAMPLES):
        scheduler.add(Job(f"added-{n}", At("now"), NOW, owner="added"))
        time.sleep(random.uniform(0.06, 0.12))
    report("From another process's add to the call", delays(scheduler, "added"))


with tempfile.TemporaryDirectory(dir=Path.cwd()) as home:
    os.environ["WAKEFUL_HOME"] = home
    os.environ.pop("WAKEFUL_STORE", None)
    with subprocess.Popen([sys.executable, "-m", "wakeful", "serve"], stdout=subprocess.DEVNULL) as engine:
        try:
            with Scheduler() as scheduler:
                while not scheduler.status().alive:
                    time.sleep(0.1)
                measure(scheduler)
        finally:
            engine.terminate()

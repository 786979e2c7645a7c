import json
from datetime import timedelta

import pytest

from support.waiting import until
from wakeful.dropin import CronScheduler
from wakeful.testing.clock import VirtualClock


class WatchedClock(VirtualClock):
    """Threads that nobody wakes keep looking at it."""

    def nap(self, wanted):
        return 0.25


class Project:
    """A folder, and schedulers in it that share a clock. It starts on Friday 1 June 2029."""

    def __init__(self, root):
        self.root, self.file = root, root / ".claude/scheduled_tasks.json"
        self.clock, self.made = WatchedClock("2029-06-01T00:00:10"), []

    def scheduler(self, **options):
        self.made.append(CronScheduler(self.root, _clock=self.clock, **options))
        return self.made[-1]

    def started(self, catch_up=False, **options):
        (scheduler := self.scheduler(**options)).start(catch_up)
        return scheduler

    def write(self, content):
        self.file.parent.mkdir(exist_ok=True)
        draft = self.root / "draft"
        draft.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        draft.replace(self.file)

    def read(self):
        return json.loads(self.file.read_bytes())

    def entry(self, id, cron, *, age=timedelta(), **more):
        made = (self.clock.now() - age).timestamp()
        return {"id": id, "cron": cron, "prompt": id, "recurring": True, "durable": True, "createdAt": made} | more

    def notes_at(self, scheduler, time):
        """All that it has queued, once its engine has nothing left to do at that time."""
        self.clock._set(time if "T" in time else f"{self.clock.now():%F}T{time}")
        scheduler._look()
        inner = scheduler._mirror._scheduler
        for engine in inner._runtime.engines:
            engine.tell(engine.wake)

        def is_idle():
            with inner._runtime.store.read() as tx:
                return not tx.jobs.count_due("default", tx.now) and not any(tx.runs.count_open().values())

        until(is_idle)
        return sorted(scheduler.drain_notifications())


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    project = Project(tmp_path / "project")
    yield project
    for scheduler in project.made:
        scheduler.stop()

import json
from datetime import timedelta

import pytest

from support.waiting import PATIENCE, until
from wakeful.dropin import CronScheduler
from wakeful.testing import VirtualClock


class WatchedClock(VirtualClock):
    """Threads that nobody wakes keep looking at it."""

    def nap(self, wanted):
        return 0.03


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
        """All that it queues by then. A last task, which is due a little later, shows when that is all."""
        self.clock._set(time if "T" in time else f"{self.clock.now():%F}T{time}")
        notes = []
        for _ in range(2):
            later = self.clock.now() + timedelta(seconds=1)
            marker = scheduler.create(f"{later.second} * * * * *", "marker", recurring=False)
            self.clock._set(later)
            until(lambda marker=marker: marker not in scheduler._in_memory)
        assert scheduler.wait(PATIENCE)
        scheduler.list()
        notes += scheduler.drain_notifications()
        return sorted(note for note in notes if not note.endswith("marker"))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    project = Project(tmp_path / "project")
    yield project
    for scheduler in project.made:
        scheduler.stop()

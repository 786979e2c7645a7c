"""When a person is told that a job is failing, and where messages go."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from wakeful.model.job import Job
from wakeful.model.settings import DeliverySettings
from wakeful.model.target import NOWHERE

FAILURES_BEFORE_ALERT = 2
# The reasons of a failure that only the user can mend.
LOCKED_OUT = ("auth", "billing")
COOL_DOWN = timedelta(hours=1)


def should_alert(failures: int, alerted_at: datetime | None, now: datetime, *, last_chance: bool, paused: bool) -> bool:
    """`last_chance`: no further occurrence will come to fail. `paused`: this failure has paused the job."""
    if paused:
        return True
    if alerted_at is not None:
        return abs(now - alerted_at) >= COOL_DOWN
    return last_chance or failures >= FAILURES_BEFORE_ALERT


def answer_targets(job: Job, settings: DeliverySettings) -> Sequence[str]:
    return _unless_nowhere(job.deliver or settings.default)


def alert_targets(job: Job, settings: DeliverySettings) -> Sequence[str]:
    return _unless_nowhere(job.alert or settings.alert or job.deliver or settings.default)


def _unless_nowhere(targets: Sequence[str]) -> Sequence[str]:
    return () if NOWHERE in targets else targets

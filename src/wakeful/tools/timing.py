"""The cautious schedule of a job that a model makes."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hashlib import sha256

from wakeful.errors import InvalidInput
from wakeful.model.settings import ToolSettings
from wakeful.schedules import At, Cron, Every, Schedule
from wakeful.schedules.durations import duration_in_words
from wakeful.schedules.timeline import pin
from wakeful.tools.schemas import When

# Enough to go round any pattern of minutes and seconds.
GAPS_CHECKED = 130


@dataclass
class Timing:
    schedule: Schedule
    delay: timedelta | None = None
    until: datetime | None = None
    # Each default that was applied, in words.
    notes: list[str] = field(default_factory=list)


def plan_timing(when: When, tz: str, *, recurring: bool, seed: str, now: datetime, limits: ToolSettings) -> Timing:
    """`seed` decides by how much a cron on the hour is moved."""
    if sum(value is not None for value in (when.cron, when.every, when.at)) != 1:
        raise InvalidInput("give exactly one of cron, every and at")
    given = At(when.at, tz=tz) if when.at else Every(when.every, tz=tz) if when.every else Cron(when.cron or "", tz=tz)
    schedule, start = pin(given, now)
    first = schedule.next_after(start)
    assert first
    if isinstance(given, At):
        return Timing(given, notes=["It fires once. A task with `at` never recurs."])
    if not recurring:
        return Timing(At(first, tz=schedule.tz), notes=["It fires once, since recurring is false."])
    check_gaps(schedule, first, limits.min_interval)
    timing = Timing(given, until=max(now + limits.expire_after, first))
    if timing.until == first:
        timing.notes.append(
            f"Recurring tasks expire after {duration_in_words(limits.expire_after)}, so it fires only once."
        )
    else:
        timing.notes.append(f"It recurs, and expires after {duration_in_words(limits.expire_after)}.")
    if isinstance(given, Cron) and not when.exact and (minutes := moved_by(given, seed)):
        timing.delay = timedelta(minutes=minutes)
        timing.notes.append(f"It is moved by {minutes} min, off the busy minutes 0 and 30. Set exact to prevent that.")
    return timing


def moved_by(cron: Cron, seed: str) -> int:
    """In minutes."""
    fields = cron.expr.split()
    minute = "0" if fields[-1].startswith("@") else fields[-5]
    return 1 + sha256(seed.encode()).digest()[0] % 4 if set(minute.split(",")) <= {"0", "00", "30"} else 0


def check_gaps(schedule: Schedule, moment: datetime, shortest: timedelta) -> None:
    for _ in range(GAPS_CHECKED):
        following = schedule.next_after(moment)
        if following is None:
            return
        if following - moment < shortest:
            raise InvalidInput(f"that is too often: leave at least {duration_in_words(shortest)} between runs")
        moment = following

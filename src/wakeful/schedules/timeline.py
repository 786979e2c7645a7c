"""A schedule as one job meets it: fixed at the moment it was added, staggered, and cut off at an end."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256

from wakeful.errors import InvalidInput
from wakeful.schedules import At, Every, Schedule
from wakeful.schedules.moments import LAST, moment_and_distance
from wakeful.schedules.zones import find_zone

INSTANT = timedelta(microseconds=1)
_MILLISECOND = timedelta(milliseconds=1)


def pin(schedule: Schedule, now: datetime) -> tuple[Schedule, datetime]:
    """Fixes what counts from `now`, and gives the time after which the occurrences begin."""
    pinned = schedule._pinned(now)
    at_once = schedule.now if isinstance(schedule, Every) else isinstance(schedule, At) and pinned != schedule
    start = now - INSTANT if at_once else now
    if pinned.next_after(start) is not None:
        return pinned, start
    if isinstance(pinned, At):
        when = moment_and_distance(pinned._counted_from(now), find_zone(pinned.tz), now)
        raise InvalidInput(f'{when} in {pinned.tz} is in the past: give a later time, such as "in 20m"')
    raise InvalidInput(f"the schedule can never fire, since the clocks skip all its times: {pinned.describe()}")


def stagger_offset(job_id: str, window: timedelta | None) -> timedelta:
    """A delay inside `window` that is the same for this job in every process and release."""
    if not window or window < _MILLISECOND:
        return timedelta()
    return int.from_bytes(sha256(job_id.encode()).digest()[:4]) % (window // _MILLISECOND) * _MILLISECOND


@dataclass(frozen=True, slots=True)
class Timeline:
    """The occurrences still to be settled, numbered from 1, at their staggered times."""

    schedule: Schedule
    # On the schedule's own clock, before any stagger, so that a new stagger neither repeats nor drops an occurrence.
    cursor: datetime
    offset: timedelta
    until: datetime | None

    def nth(self, n: int) -> datetime | None:
        moment = self.schedule._nth(self.cursor, n)
        return moment + self.offset if moment and moment <= (self.until or LAST) else None

    def count_through(self, moment: datetime) -> int:
        return self.schedule._count(self.cursor, min(moment - self.offset, self.until or LAST))

    def after(self, occurrence: datetime) -> "Timeline":
        return Timeline(self.schedule, occurrence - self.offset, self.offset, self.until)

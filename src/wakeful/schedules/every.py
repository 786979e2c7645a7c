from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar
from zoneinfo import ZoneInfo

from wakeful.errors import InvalidInput, quoted
from wakeful.schedules.durations import duration_in_words, format_duration, parse_duration
from wakeful.schedules.moments import LAST, absolute_moment
from wakeful.schedules.zones import find_zone, utc, zone_name

SHORTEST = timedelta(seconds=2)


@dataclass(frozen=True, init=False)
class Every:
    """At `anchor + k * interval` in elapsed time, so it never drifts.

    The anchor defaults to the moment when the job is added. The first run is one interval later, or at once with
    `now`. A future anchor is itself the first run.
    """

    kind: ClassVar[str] = "every"
    interval: timedelta
    anchor: datetime | None
    tz: str
    now: bool

    def __init__(
        self,
        interval: timedelta | str,
        *,
        anchor: datetime | str | None = None,
        tz: str | ZoneInfo | None = None,
        now: bool = False,
    ) -> None:
        length, name = parse_duration(interval), zone_name(tz)
        if length < SHORTEST:
            raise InvalidInput(f"every {format_duration(length)} is too often: the shortest interval is 2s")
        if anchor is not None and now:
            raise InvalidInput("an anchor and `now` both say when the first run is: give one of them")
        start = None if anchor is None else absolute_moment(anchor, find_zone(name))
        if anchor is not None and start is None:
            raise InvalidInput(f"the anchor {quoted(anchor)} has no date: write it like 2030-04-03T09:00")
        vars(self).update(interval=length, anchor=start, tz=name, now=now)

    def next_after(self, moment: datetime) -> datetime | None:
        """The first occurrence strictly after `moment`, in UTC."""
        return self._nth(utc(moment), 1)

    def describe(self) -> str:
        """The schedule in plain words."""
        words = duration_in_words(self.interval)
        return "every " + (words.removeprefix("1 ") if words.count(" ") == 1 else words)

    def _pinned(self, now: datetime) -> "Every":
        return self if self.anchor else Every(self.interval, anchor=now, tz=self.tz)

    def _passed(self, anchor: datetime, moment: datetime) -> int:
        return max(0, (moment - anchor) // self.interval + 1)

    def _count(self, after: datetime, through: datetime) -> int:
        anchor = self.anchor or after
        return max(0, self._passed(anchor, through) - self._passed(anchor, after))

    def _nth(self, after: datetime, n: int) -> datetime | None:
        anchor = self.anchor or after
        distance = (self._passed(anchor, after) + n - 1) * self.interval
        return anchor + distance if distance < LAST - anchor else None

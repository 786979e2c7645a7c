"""What becomes of the occurrences that are due, when there are several or they are late."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from wakeful.model.job import Job
from wakeful.schedules import At
from wakeful.schedules.timeline import INSTANT, Timeline

MOST_CAUGHT_UP = 100


class Span(NamedTuple):
    """Occurrences in a row."""

    first: datetime
    last: datetime
    size: int


@dataclass(frozen=True, slots=True)
class Due:
    """Every due occurrence is in one of these, which are in order of time."""

    missed: Span | None
    # Within their grace, but a later one stands for them.
    superseded: Span | None
    to_run: list[datetime]
    # The first of `to_run` is past its grace.
    catch_up: bool
    # What is still to come, and the first of it.
    rest: Timeline
    next: datetime | None


def plan_due(job: Job, timeline: Timeline, now: datetime) -> Due:
    total = timeline.count_through(now)
    if total == 0:
        return Due(None, None, [], False, timeline, timeline.nth(1))

    def nth(n: int) -> datetime:
        moment = timeline.nth(n)
        assert moment is not None
        return moment

    def span(after: int, through: int) -> Span | None:
        return Span(nth(after + 1), nth(through), through - after) if through > after else None

    latest = nth(total)
    late = timeline.count_through(now - job.grace - INSTANT)
    if job.missed == "all":
        running = min(total, MOST_CAUGHT_UP)
    elif late < total:
        running = 1
    else:
        running = int(job.missed == "once" and (isinstance(job.schedule, At) or now - latest <= job.missed_window))
    left_out = total - running
    missed, superseded = span(0, min(late, left_out)), span(late, left_out)

    to_run = [latest if running == 1 else nth(left_out + 1)] if running else []
    while len(to_run) < running and (following := timeline.after(to_run[-1]).nth(1)):
        to_run.append(following)
    rest = timeline.after(latest)
    return Due(missed, superseded, to_run, left_out < late, rest, rest.nth(1))

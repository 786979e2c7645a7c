"""Jobs and runs in a few words."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from wakeful.errors import InvalidInput
from wakeful.model.record import JobRecord, JobState, timeline_of
from wakeful.model.run import Run
from wakeful.schedules.moments import moment_and_distance
from wakeful.schedules.zones import find_zone, zone_name


def local_zone() -> ZoneInfo:
    try:
        return find_zone(zone_name(None))
    except InvalidInput:
        return find_zone("UTC")


def state_of(record: JobRecord, now: datetime) -> str:
    if record.error:
        return "unreadable"
    if record.is_overdue(now):
        return "overdue"
    return f"{record.state} ({record.reason})" if record.reason not in (None, "user") else str(record.state)


def status_of(run: Run) -> str:
    notes = [f"{run.count} times" if run.count > 1 else None, f"attempt {run.attempt}" if run.attempt > 1 else None]
    notes += [run.reason if run.reason not in ("error", "exit_code", "timeout", "late") else None]
    return f"{run.status} ({', '.join(filter(None, notes))})" if any(notes) else str(run.status)


def coming(record: JobRecord, now: datetime) -> Iterator[str]:
    """The next three times, on the job's own clock."""
    if record.state == JobState.ACTIVE:
        job = record.definition
        for n in range(1, 1 + min(3, job.times - record.runs if job.times else 3)):
            if moment := timeline_of(record, job).nth(n):
                yield moment_and_distance(moment, find_zone(job.schedule.tz), now)

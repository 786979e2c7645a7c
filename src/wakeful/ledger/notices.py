"""The words of what wakeful itself tells people."""

from wakeful.model.record import JobRecord, command_on
from wakeful.model.run import Run
from wakeful.schedules.moments import moment_in_words
from wakeful.schedules.zones import find_zone

LONGEST_CAUSE = 1500


def failure(record: JobRecord, run: Run) -> str:
    printed = f"\n\nIts output:\n{run.output.rstrip()}" if run.output and run.output.strip() else ""
    return f'The job "{record.name}" failed.\n{_cause(record, run)}{printed}\n\n{_more(record)}'


def alert(record: JobRecord, run: Run) -> str:
    streak = f"has failed {record.failures} times in a row" if record.failures > 1 else "has failed"
    return f'The job "{record.name}" {streak}.\n{_cause(record, run)}\n\n{_more(record)}'


def recovery(record: JobRecord, run: Run, last_failure: Run | None) -> str:
    before = f"\nBefore that: {_cause(record, last_failure)}" if last_failure else ""
    return f'The job "{record.name}" works again: its run of {_time(record, run)} ended ok.{before}\n\n{_more(record)}'


def _cause(record: JobRecord, run: Run) -> str:
    error = run.error or ""
    error = error if len(error) <= LONGEST_CAUSE else error[:LONGEST_CAUSE] + "..."
    return f"The run of {_time(record, run)} ended as {run.status}: {error}"


def _more(record: JobRecord) -> str:
    paused = f"It is now paused. To go on: {command_on(record, 'resume')}\n" if record.reason == "failures" else ""
    return f"{paused}To see why: {command_on(record, 'why')}"


def _time(record: JobRecord, run: Run) -> str:
    zone = "UTC" if record.error else record.schedule.tz
    return f"{moment_in_words(run.scheduled_for, find_zone(zone), run.scheduled_for)} ({zone})"

"""What a user does to jobs. Whatever is due is settled first, so that no change consumes or repeats an occurrence."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from wakeful.errors import InvalidInput, JobExists, WakefulError, quoted
from wakeful.ledger import chains
from wakeful.ledger.batches import batches
from wakeful.ledger.rows import never_started
from wakeful.ledger.tick import live_open_runs, move_on, plan, settle
from wakeful.model.definition import with_changes
from wakeful.model.ids import new_job_id
from wakeful.model.job import Job, calendar_of
from wakeful.model.record import JobRecord, JobState, define, set_state, timeline_of
from wakeful.model.run import UNASKED, LedgerRun, Status
from wakeful.schedules import At, Every, Schedule
from wakeful.schedules.timeline import INSTANT, pin
from wakeful.store import Transaction
from wakeful.system.machine import Machine


def add(
    tx: Transaction, jobs: Sequence[Job], asked_at: datetime, queue: str, machine: Machine, *, overwrite: bool
) -> list[JobRecord]:
    """Times count from `asked_at`, so that a wait for the lock does not put one in the past."""
    records = []
    for batch in batches(jobs):
        known = tx.jobs.lock_named({job.name for job in batch})
        new: dict[str, JobRecord] = {}
        for job in batch:
            record = known.get(job.name)
            if record is None:
                record = known[job.name] = new[job.name] = new_record(job, asked_at, queue)
            elif not is_same(record, job) or (overwrite and record.reason in ("times", "agent")):
                if job.name in new:
                    raise JobExists(f"two different jobs are named {quoted(job.name)}: rename one")
                if not overwrite and (record.state != JobState.ENDED or tx.runs.open_of([record.id])):
                    raise JobExists(
                        f"a different job named {quoted(job.name)} exists: use another name, edit that job, "
                        "or replace it (--replace, or replace=True)"
                    )
                redefine(tx, record, job, asked_at, machine, anew=True)
            records.append(record)
        tx.jobs.insert(list(new.values()))
    # Once all are there, since a job may come before its parent.
    for record in records:
        chains.link(tx, record)
    return records


def edit(tx: Transaction, record: JobRecord, changes: Mapping[str, Any], machine: Machine) -> None:
    job = with_changes(record.definition, changes)
    if job.name != record.name and tx.jobs.lock_named([job.name]):
        raise JobExists(f"another job is named {quoted(job.name)}: use another name")
    if changes.get("times") and job.times and job.times <= record.runs:
        raise InvalidInput(f"{quoted(record.name)} has run {record.runs} times already: give a greater number of times")
    old_name, old_parent = record.name, record._after
    redefine(tx, record, job, tx.now, machine, anew=False)
    if record.name != old_name:
        chains.rename(tx, old_name, record.name)
    if record._after != old_parent or (record.name != old_name and tx.jobs.lock_followers([record.name])):
        chains.link(tx, record)


def for_each(
    tx: Transaction, ids: Sequence[str], change: Callable[[Transaction, Collection[JobRecord]], list[JobRecord]]
) -> list[JobRecord]:
    return [record for batch in batches(ids) for record in change(tx, tx.jobs.lock(batch).values())]


def not_over(tx: Transaction, record: JobRecord) -> JobRecord:
    if record.state == JobState.ENDED and not _waiting(tx, record):
        raise WakefulError(
            f"{quoted(record.name)} has ended ({record.reason}), so it cannot be paused or resumed. "
            "Edit it to go on, or cancel its last run to stop that."
        )
    return record


def pause(tx: Transaction, records: Collection[JobRecord]) -> list[JobRecord]:
    """A job that has ended may still have its last run to start."""
    going = [r for r in records if r.enabled or (r.state == JobState.ENDED and _waiting(tx, r))]
    for record in going:
        halt(tx, record, "user")
    tx.jobs.save(going)
    return going


def halt(tx: Transaction, record: JobRecord, reason: str) -> None:
    """Pauses a locked job, for the caller to save. Nothing scheduled starts afterwards."""
    if not record.error and isinstance(record.schedule, At):
        # A one-shot keeps its occurrence through a pause, so that a reminder is not lost to one.
        tx.runs.move_to_queue(record.id, None)
    else:
        _settle_due(tx, record, {})
        tx.runs.save_endings(never_started(_waiting(tx, record), Status.SKIPPED, "paused", tx.now))
    set_state(record, JobState.PAUSED, reason, tx.now)


def _waiting(tx: Transaction, record: JobRecord) -> list[LedgerRun]:
    open_runs = tx.runs.open_of([record.id])[record.id]
    return [run for run in open_runs if run.status == Status.QUEUED and run.trigger in UNASKED]


def resume(tx: Transaction, records: Collection[JobRecord]) -> list[JobRecord]:
    paused = [record for record in records if record.state == JobState.PAUSED and not record.error]
    open_runs = tx.runs.open_of([record.id for record in paused])
    for record in paused:
        go_on(record, tx.now)
        if open_runs.get(record.id):
            tx.runs.move_to_queue(record.id, record._queue)
    tx.jobs.save(paused)
    return paused


def go_on(record: JobRecord, now: datetime) -> None:
    """What resuming does to the record itself."""
    job = record.definition
    if not isinstance(job.schedule, At):
        record._cursor = max(record._cursor, now - timeline_of(record, job).offset)
    record.failures = 0 if record.reason == "failures" else record.failures
    _activate(record, now)


def rewind(tx: Transaction, records: Collection[JobRecord]) -> list[JobRecord]:
    """Takes the cursor back to now, where a clock that was wrong has left it in the future."""
    ahead = [record for record in records if not record.error and record._cursor > tx.now]
    for record in ahead:
        record._cursor = tx.now
        job = record.definition
        if isinstance(job.schedule, Every) and (anchor := job.schedule.anchor) and anchor > tx.now:
            # The anchor came from that clock too. Its grid stays.
            anchor += (tx.now - anchor) // job.schedule.interval * job.schedule.interval
            define(record, replace(job, schedule=Every(job.schedule.interval, anchor=anchor, tz=job.schedule.tz)))
        if record.state != JobState.PAUSED:
            _activate(record, tx.now)
        tx.runs.release_by(record.id, tx.now)
    tx.jobs.save(ahead)
    return ahead


def give_back_run(tx: Transaction, record: JobRecord) -> None:
    """A run that found nothing to do is not one of the job's `times`."""
    record.runs = max(0, record.runs - 1)
    if record.reason == "times" and not record.error:
        _activate(record, tx.now)
        tx.jobs.save([record])


def end_early(tx: Transaction, record: JobRecord) -> None:
    """Its agent says that its work is done. The run under way goes on."""
    _settle_due(tx, record, {})
    tx.runs.save_endings(never_started(_waiting(tx, record), Status.SKIPPED, "agent", tx.now))
    set_state(record, JobState.ENDED, "agent", tx.now)
    tx.jobs.save([record])


def remove(tx: Transaction, record: JobRecord) -> None:
    _settle_due(tx, record, {})
    stop_runs(tx, tx.runs.open_of([record.id])[record.id], "removed")
    if record._session and (caused := tx.runs.open_at_the_cost_of(record.id)):
        tx.jobs.lock({run.job_id for run in caused})
        stop_runs(tx, tx.runs.open_at_the_cost_of(record.id), "removed")
    set_state(record, JobState.REMOVED, None, tx.now)
    tx.jobs.save([record])


def stop_runs(tx: Transaction, runs: Sequence[LedgerRun], reason: str) -> None:
    """Cancels those that wait, and asks the engines of the others to stop them."""
    tx.runs.ask_to_stop([run for run in runs if run.status == Status.RUNNING], reason)
    waiting = [run for run in runs if run.status == Status.QUEUED]
    tx.runs.save_endings(never_started(waiting, Status.CANCELLED, reason, tx.now))


def new_record(job: Job, now: datetime, queue: str) -> JobRecord:
    schedule, start = pin(job.schedule, now)
    record = JobRecord(id=new_job_id(), name=job.name, created_at=now, _queue=queue, _cursor=start, _state_since=now)
    define(record, job if schedule is job.schedule else replace(job, schedule=schedule))
    _activate(record, now)
    _refuse_if_it_never_runs(record)
    return record


def redefine(tx: Transaction, record: JobRecord, job: Job, now: datetime, machine: Machine, *, anew: bool) -> None:
    _settle_due(tx, record, live_open_runs(tx, [record.id], machine))
    queue = record._queue
    revise(record, job, now, anew=anew)
    if record._queue != queue and record.state != JobState.PAUSED:
        tx.runs.move_to_queue(record.id, record._queue)
    tx.jobs.save([record])


def revise(record: JobRecord, job: Job, now: datetime, *, anew: bool) -> None:
    """Gives the record another definition. Whatever was due must have been settled."""
    old = None if record.error else record.definition
    ended = record.state == JobState.ENDED
    cursor = record._cursor or now
    at_once = isinstance(job.schedule, Every) and job.schedule.now
    rescheduled = old is None or at_once or (anew and ended) or not _is_same_schedule(old.schedule, job.schedule)
    if old and not rescheduled:
        schedule = _in_zone(old.schedule, job.schedule.tz)
        record._cursor = max(cursor, now) if ended else cursor
    else:
        schedule, start = pin(job.schedule, now)
        record._cursor = max(cursor, start)
    define(record, replace(job, schedule=schedule))
    if anew:
        record.runs = record.failures = 0
    if rescheduled and job.times and record.runs >= job.times:
        raise InvalidInput(f"{quoted(job.name)} has had its {job.times} runs: raise or clear its number of times too")
    if rescheduled or (old and (job.until != old.until or (calendar_of(job) != calendar_of(old) and not ended))):
        _refuse_if_it_never_runs(record, now)
    # What its agent has ended stays so, until it is given a new schedule.
    if record.state != JobState.PAUSED and (record.reason != "agent" or rescheduled):
        _activate(record, now)


def _in_zone(schedule: Schedule, tz: str) -> Schedule:
    """Only an interval can be the same schedule in another zone."""
    return Every(schedule.interval, anchor=schedule.anchor, tz=tz) if isinstance(schedule, Every) else schedule


def _activate(record: JobRecord, now: datetime) -> None:
    """Makes the job active, or ended if it has nothing left to do."""
    job = record.definition
    timeline = timeline_of(record, job)
    if job.times and record.runs >= job.times:
        set_state(record, JobState.ENDED, "times", now)
        return
    if not record.enabled:
        set_state(record, JobState.ACTIVE, None, now)
    move_on(record, timeline, timeline.nth(1), now)


def _refuse_if_it_never_runs(record: JobRecord, now: datetime | None = None) -> None:
    if record._after:
        return
    job = record.definition
    timeline = replace(timeline_of(record, job), until=None)
    if timeline.calendar and timeline.nth(1) and not next(timeline.open_times(), None):
        raise InvalidInput(
            f"{quoted(job.name)} would never run: its calendar skips all of its times. Change one or the other."
        )
    if now is None and record._next_run_at:
        return
    first = job.schedule.next_after(max(record._cursor, now - INSTANT) if now else record._cursor)
    if first is None:
        raise InvalidInput(
            f"{quoted(job.name)} has already been settled past that time, so the clock must have gone back: "
            "give a later time, or rewind the job first"
        )
    if job.until and first > job.until:
        raise InvalidInput(f"{quoted(job.name)} would end before its next run: give a later `until`, or none")


def _settle_due(tx: Transaction, record: JobRecord, open_runs: Mapping[str, Sequence[LedgerRun]]) -> None:
    while not record.error and record._next_run_at and record._next_run_at <= tx.now:
        settle(tx, [plan(record, tx.now)], open_runs)


def is_same(record: JobRecord, job: Job) -> bool:
    if record.error:
        return False
    old = record.definition
    same_time = _is_same_schedule(old.schedule, job.schedule) and old.schedule.tz == job.schedule.tz
    return same_time and vars(old) == vars(job) | {"schedule": old.schedule}


def _is_same_schedule(stored: Schedule, given: Schedule) -> bool:
    """An interval given with no anchor is the one that is there, on the grid that it has."""
    if isinstance(stored, Every) and isinstance(given, Every):
        return stored.interval == given.interval and given.anchor in (None, stored.anchor)
    return stored == given

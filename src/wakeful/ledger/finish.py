"""Finish: writes how runs ended, together with all that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from wakeful.ledger.background import tell_of_the_end
from wakeful.ledger.jobs import give_back_run, halt
from wakeful.ledger.post import post_answer, post_failure
from wakeful.ledger.rows import never_started, queued_run
from wakeful.ledger.turns import keep_turn
from wakeful.model.record import HOST, PRIVATE, JobRecord, JobState, timeline_of
from wakeful.model.run import BACKGROUND, CHAT, FAILURES, MESSAGES, SCHEDULE, LedgerRun, Outcome, Report, Status
from wakeful.model.settings import Settings
from wakeful.rules.alerts import FAILURES_BEFORE_ALERT
from wakeful.rules.overlap import keeps_every_occurrence
from wakeful.rules.retry import plan_retry
from wakeful.store import Transaction


@dataclass(frozen=True, slots=True)
class Ending:
    run: LedgerRun
    retry: LedgerRun | None = None
    paused_job: bool = False


def finish(tx: Transaction, reports: Sequence[Report], settings: Settings) -> list[Ending]:
    """Stores what an engine has to say of its runs. It is harmless to say it twice."""
    records = tx.jobs.lock({report.run.job_id for report in reports})
    stored = tx.runs.get([report.run.id for report in reports])
    reports = [report for report in reports if report.run.id in stored]
    tx.logs.append({report.run.id: report.progress.log for report in reports})
    endings, unfinished = [], []
    for report in reports:
        run, progress = stored[report.run.id], report.progress
        # What a run has spent is true whoever holds it now.
        run.model, run.usage, run.leader = progress.model, progress.usage, progress.leader
        run.refusals, run.worktree = progress.refusals, progress.worktree
        ends = report.outcome is not None and _may_end(tx, run, report)
        if run.session and (ends or _holds(run, report)):
            keep_turn(tx, run.session, report, settings.sessions)
        if report.outcome and ends:
            endings.append(
                end_run(tx, records[run.job_id], run, report.outcome, report.finished_at or tx.now, settings)
            )
        else:
            unfinished.append(run)
    tx.runs.save_progress(unfinished)
    write_endings(tx, endings, records)
    return endings


def _holds(run: LedgerRun, report: Report) -> bool:
    return run.status == Status.RUNNING and run.generation == report.run.generation


def _may_end(tx: Transaction, run: LedgerRun, report: Report) -> bool:
    """The fence: a reaped engine may hand in an answer, and only while no other attempt has taken its place."""
    if run.status == Status.RUNNING:
        return _holds(run, report)
    reaped = run.status in (Status.INTERRUPTED, Status.CANCELLED)
    if not reaped or not report.outcome or report.outcome.status != Status.OK:
        return False
    later = [attempt for attempt in tx.runs.attempts(run) if attempt.attempt > run.attempt]
    if any(attempt.started_at for attempt in later):
        return False
    waiting = [attempt for attempt in later if attempt.status == Status.QUEUED]
    tx.runs.save_endings(never_started(waiting, Status.SKIPPED, "answered", tx.now))
    return True


def end_run(
    tx: Transaction, record: JobRecord, run: LedgerRun, outcome: Outcome, when: datetime, settings: Settings
) -> Ending:
    """Posts what is to be delivered, and changes the run and its locked job in memory. `write_endings` must follow."""
    run.status, run.reason, run.output, run.error = outcome.status, outcome.reason, outcome.output, outcome.error
    run.finished_at = when
    record.last_status = str(run.status)
    if run.trigger == BACKGROUND:
        tell_of_the_end(tx, run)
        return Ending(run)
    if run.status == Status.SKIPPED and run.trigger == SCHEDULE and run.attempt == 1:
        give_back_run(tx, record)
    if run.status == Status.OK:
        record.failures = 0
        post_answer(tx, record, run, settings)
    if run.status not in FAILURES:
        return Ending(run)
    # An occurrence is counted at its first failure, since a newer one may yet take its retry's place.
    record.failures = record.failures + 1 if run.attempt == 1 else max(record.failures, 1)
    retry = _retry(tx, record, run, outcome)
    given_up = record.failures - (retry is not None)
    limit = None if record.error else record.definition.pause_after
    paused = bool(limit and given_up >= limit and record.enabled)
    if paused:
        halt(tx, record, "failures")
    elif retry and (record._alerted_at or run.attempt > 1 or given_up < FAILURES_BEFORE_ALERT):
        return Ending(run, retry)
    post_failure(tx, record, run, settings, paused=paused, final=paused or not retry)
    return Ending(run, None if paused else retry, paused)


def write_endings(tx: Transaction, endings: Sequence[Ending], records: dict[str, JobRecord]) -> None:
    tx.runs.save_endings([ending.run for ending in endings])
    tx.runs.insert([ending.retry for ending in endings if ending.retry])
    tx.jobs.save_progress([records[job_id] for job_id in {ending.run.job_id: None for ending in endings}])


def _retry(tx: Transaction, record: JobRecord, run: LedgerRun, outcome: Outcome) -> LedgerRun | None:
    scheduled = run.trigger == SCHEDULE
    if run.trigger in MESSAGES:
        return _retry_message(tx, record, run, outcome)
    if record.error or run.stop_reason or record.state == JobState.REMOVED:
        return None
    if scheduled and record.state == JobState.PAUSED:
        return None
    # Whoever waits for a manual run sees it fail, and would not expect it again from some later engine.
    if not scheduled and (run.queue or "").startswith(PRIVATE) and not (run.queue or "").startswith(HOST):
        return None
    job = record.definition
    # A job that has had its `times` has no next run, but its retries still keep within the schedule's step.
    next_occurrence = record._next_run_at or (timeline_of(record, job).nth(1) if record.reason == "times" else None)
    when = plan_retry(job, run.attempt, outcome, tx.now, next_occurrence)
    if when is None:
        return None
    if scheduled and not keeps_every_occurrence(job):
        others = tx.runs.open_of([record.id])[record.id]
        if any((other.ordinal or 0) > (run.ordinal or 0) for other in others):
            return None
    return queued_run(record, run.trigger, run.scheduled_for, when, ordinal=run.ordinal, attempt=run.attempt + 1)


def _retry_message(tx: Transaction, record: JobRecord, run: LedgerRun, outcome: Outcome) -> LedgerRun | None:
    """After a passing fault of the provider, unless its sender is there to see it fail."""
    when = (
        None
        if run.trigger == CHAT or run.stop_reason
        else plan_retry(record.definition, run.attempt, outcome, tx.now, None)
    )
    if when is None:
        return None
    retry = queued_run(record, run.trigger, run.scheduled_for, when, attempt=run.attempt + 1)
    retry.snapshot, retry.session, retry.parent, retry.depth = run.snapshot, run.session, run.parent, run.depth
    return retry

"""Why a job did or did not run, and what holds up its next run."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from wakeful.insight.deliveries import how_it_stands
from wakeful.insight.finding import Finding
from wakeful.insight.happened import what_happened
from wakeful.insight.status import serving, stale_configs
from wakeful.ledger.lookup import with_deliveries
from wakeful.ledger.tick import live_open_runs, plan
from wakeful.model.actions import FOR_PEOPLE
from wakeful.model.job import timeout_of
from wakeful.model.record import JobRecord, JobState, command_on, timeline_of
from wakeful.model.run import MANUAL, LedgerRun, Run, Status
from wakeful.model.settings import Settings
from wakeful.rules.overlap import admit
from wakeful.schedules.durations import roughly
from wakeful.schedules.moments import moment_and_distance, moment_in_words, parse_moment
from wakeful.schedules.timeline import INSTANT
from wakeful.schedules.zones import find_zone
from wakeful.store import Transaction
from wakeful.system.machine import Machine

# People give a time to the minute, and an occurrence may fall anywhere in that minute.
MINUTE = timedelta(minutes=1)
SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class Explanation:
    job: JobRecord
    # The run that `happened` speaks of, if any.
    run: Run | None
    happened: list[Finding]
    next: list[Finding]

    def to_json(self) -> dict[str, Any]:
        return {
            "job": self.job.name,
            "job_id": self.job.id,
            "run": self.run and self.run.to_json(),
            "happened": [asdict(finding) for finding in self.happened],
            "next": [asdict(finding) for finding in self.next],
        }


def explain(
    tx: Transaction, record: JobRecord, machine: Machine, settings: Settings, at: datetime | str | None
) -> Explanation:
    if record.error:
        text = f"The job cannot run, since {record.error}. Add it again with --replace, or remove it."
        return Explanation(record, None, [], [Finding("unreadable", text, command_on(record, "rm"))])
    inquiry = _Inquiry(tx, record, machine)
    zone = find_zone(record.schedule.tz)
    run, happened = inquiry.last() if at is None else inquiry.at(parse_moment(at, zone, tx.now, past=True))
    stale = stale_configs(serving(tx, machine, record._queue), settings)
    return Explanation(record, run, happened, [*(Finding("config", f"Note that {s}") for s in stale), *inquiry.next()])


class _Inquiry:
    def __init__(self, tx: Transaction, record: JobRecord, machine: Machine) -> None:
        self._tx, self._record, self._machine = tx, record, machine
        self._job, self._now = record.definition, tx.now
        self._zone = find_zone(self._job.schedule.tz)
        self._timeline = timeline_of(record, self._job)

    def last(self) -> tuple[Run | None, list[Finding]]:
        runs = self._tx.runs
        run = runs.last_occurrence(self._record.id)
        findings = [Finding("none", "No occurrence has been settled yet.")] if run is None else self._story(run)
        if run is None and self._record.pruned:
            findings = [Finding("pruned", "Its history has been pruned.")]
        if run and run.attempt == 1 and run.ordinal:
            # What went unrun just before is most likely what the user is missing.
            before = runs.occurrence_by(run.job_id, (run.first_scheduled_for or run.scheduled_for) - INSTANT)
            findings += self._story(before) if before and before.status not in (Status.OK, run.status) else []
        findings += [
            f for newest in runs.newest(self._record.id, 1) if newest.trigger == MANUAL for f in self._story(newest)
        ]
        # An earlier message that never came is worth knowing of, however well the last run went.
        for status in ("pending", "failed"):
            for newest in self._tx.deliveries.newest(self._record.id, 1, status):
                delivery = (status == "pending" and self._tx.deliveries.head_of(newest._target)) or newest
                if (finding := how_it_stands(delivery, self._now)) not in findings:
                    findings.append(
                        replace(finding, text=f"From {delivery.job}, {self._time(delivery.created_at)}: {finding.text}")
                    )
        return run, findings

    def at(self, moment: datetime) -> tuple[Run | None, list[Finding]]:
        record, when, staggered = self._record, self._time(moment), moment + self._timeline.offset
        for asked, reach in ((moment, SECOND), (staggered, MINUTE), (moment, MINUTE)):
            run = self._tx.runs.occurrence_by(record.id, asked + reach - INSTANT)
            if run and run.scheduled_for >= asked:
                return run, self._story(run)
        if moment + MINUTE <= record.created_at:
            return None, [
                Finding("none", f"The job did not exist at {when}. It was added {self._when(record.created_at)}.")
            ]
        if not record.enabled and moment >= record._state_since:
            return None, [Finding(str(record.state), f"The job was {record.state} at {when}, so it had no occurrence.")]
        following = self._job.schedule.next_after(moment - INSTANT)
        if following and following < moment + MINUTE:
            if following > self._timeline.cursor and record.enabled:
                state = "is still to come" if following > self._now else "is overdue: no scheduler has seen it yet"
                return None, [Finding("pending", f"The occurrence of {when} {state}.")]
            cause = (
                "its history has been pruned" if record.pruned and not run else "it was paused or had another schedule"
            )
            return None, [Finding("none", f"The job has no record of {when}: {cause}.")]
        nothing = Finding("none", f"Nothing was due at {when}: the job runs {self._job.schedule.describe()}.")
        return run, [nothing, *(self._story(run) if run else [])]

    def next(self) -> Iterator[Finding]:
        record = self._record
        open_runs = self._tx.runs.open_of([record.id])[record.id]
        live = live_open_runs(self._tx, [record.id], self._machine).get(record.id, [])
        running = [run for run in live if run.status == Status.RUNNING]
        queued = sorted(
            (run for run in live if run.status == Status.QUEUED), key=lambda run: run.not_before or self._now
        )
        pending = self._tx.deliveries.newest(record.id, 1, "pending")
        if record.enabled or queued or pending or len(live) < len(open_runs):
            yield from self._engines()
        for run in (run for run in open_runs if run not in live):
            yield Finding(
                "orphaned", f"The scheduler that ran {run.id} has died. The next one records it as interrupted."
            )
        for run in running[:3]:
            yield self._running(run)
        if queued:
            waiting = self._waiting(queued[0], running)
            more = f" {len(queued) - 1} more wait behind it." if len(queued) > 1 else ""
            yield replace(waiting, text=waiting.text + more)
        yield self._schedule(live) if record.enabled else self._not_active()

    def _story(self, run: Run) -> list[Finding]:
        subject = f"The {'manual run' if run.trigger == MANUAL else 'occurrence'} of {self._when(run.scheduled_for)}"
        if run.first_scheduled_for:
            first, last = self._time(run.first_scheduled_for), self._time(run.scheduled_for)
            subject = f"The {run.count} occurrences from {first} to {last}"
        finding = what_happened(self._record, run)
        story = [replace(finding, text=f"{subject} {finding.text}")]
        story += [how_it_stands(delivery, self._now) for delivery in with_deliveries(self._tx, [run])[0].deliveries]
        if run.status == Status.OK and run.output and not run.deliveries and self._job.action.kind in FOR_PEOPLE:
            where = command_on(self._record, "edit", "--deliver TARGET")
            story.append(Finding("no_target", "Its answer was stored, but had no target to be sent to.", where))
        if run.attempt > 1 and run.status != Status.OK and isinstance(run, LedgerRun):
            for earlier in (a for a in self._tx.runs.attempts(run) if a.attempt == run.attempt - 1):
                finding = what_happened(self._record, earlier)
                story.append(replace(finding, text=f"Before that it {finding.text}"))
        return story

    def _engines(self) -> Iterator[Finding]:
        engines = serving(self._tx, self._machine, self._record._queue)
        if not engines:
            yield Finding("no_engine", "No scheduler is running, so nothing will start.", "wakeful serve")
        elif all(engine.expires_at < self._now for engine in engines):
            silent = roughly(self._now - engines[0].renewed_at)
            text = f"The scheduler ({engines[0].label}) has been silent for {silent}: it is stopped or stuck."
            yield Finding("stalled", text, "wakeful doctor")

    def _running(self, run: LedgerRun) -> Finding:
        assert run.started_at
        for engine in self._tx.generations.all():
            if engine.id == run.generation and engine.expires_at < self._now:
                text = f"Run {run.id} is held by a scheduler ({engine.label}) that is stopped or stuck."
                return Finding("stalled", text, "wakeful doctor")
        if run.stop_reason:
            return Finding("stopping", f"Run {run.id} has been told to stop, and is settling.")
        limit = self._when(run.started_at + timeout_of(self._job))
        text = f"Run {run.id} has been running for {roughly(self._now - run.started_at)}, and times out {limit}."
        return Finding("running", text, f"wakeful cancel {run.id}")

    def _waiting(self, run: LedgerRun, running: list[LedgerRun]) -> Finding:
        cancel = f"wakeful cancel {run.id}"
        if run.queue is None:
            return Finding("held", f"Run {run.id} is held until the job is resumed.")
        if run.not_before is None or (run.not_before > self._now and run.catch_up):
            turn = f", which comes {self._when(run.not_before)}" if run.not_before else ""
            return Finding("catch_up", f"A missed occurrence waits for its turn to catch up{turn}.", cancel)
        if run.not_before > self._now:
            what = "retry" if run.attempt > 1 else "queued"
            return Finding(what, f"Attempt {run.attempt} will start {self._when(run.not_before)}.", cancel)
        if running and run.exclusive:
            text = f"Run {run.id} waits for the one that is running, since they may not overlap."
            return Finding("overlap", text, command_on(self._record, "edit", "--overlap allow"))
        engines = serving(self._tx, self._machine, run.queue or "")
        busy = [other for engine in engines for other in self._tx.runs.running(engine.id)]
        slots, agent_slots = sum(e.concurrency for e in engines), sum(e.agent_concurrency for e in engines)
        spare = len(engines) * run.catch_up
        if engines and len(busy) + spare >= slots:
            flag, limit = "--concurrency", slots
        elif engines and run.agent and sum(other.agent for other in busy) + spare >= agent_slots:
            flag, limit, busy = "--agent-concurrency", agent_slots, [other for other in busy if other.agent]
        else:
            return Finding("queued", f"Run {run.id} is queued, and ready to start.")
        holders = ", ".join(sorted({other.job for other in busy})[:5])
        text = f"Run {run.id} waits for a free slot: {len(busy)} of {limit} are taken, by {holders}."
        return Finding("slot", text, f"wakeful serve {flag} {limit * 2}")

    def _schedule(self, open_runs: list[LedgerRun]) -> Finding:
        record = self._record
        assert record.next_run_at
        when = self._when(record.next_run_at)
        if record._cursor > self._now + MINUTE:
            settled = self._time(record._cursor)
            text = f"The clock has gone back. Nothing up to {settled} runs again, so the next run is {when}."
            return Finding("clock", text, command_on(record, "rewind"))
        if record.is_overdue(self._now):
            due = plan(record, self._now)[1]
            unrun = sum(span.size for span in (due.missed, due.superseded) if span)
            fate = f"A scheduler that started now would run {len(due.to_run)} and record {unrun} as not run."
            return Finding("overdue", f"It is overdue since {when}. {fate}")
        if admit(self._job, open_runs, scheduled=True).skip:
            text = f"The next occurrence is {when}. It will be skipped if that run is still running (--overlap skip)."
            return Finding("overlap", text, command_on(record, "edit", "--overlap queue"))
        return Finding("scheduled", f"The next occurrence is {when}.")

    def _not_active(self) -> Finding:
        record, job, since = self._record, self._job, self._when(self._record._state_since)
        if record.state == JobState.REMOVED:
            return Finding("removed", f"The job was removed {since}.")
        if record.state == JobState.PAUSED:
            by = (
                f"after {record.failures} failures in a row (--pause-after)"
                if record.reason == "failures"
                else "by a user"
            )
            return Finding("paused", f"The job was paused {by}, {since}.", command_on(record, "resume"))
        if record.reason == "times":
            text = f"The job has ended, since it has had its {job.times} runs (--times)."
            return Finding("times", text, command_on(record, "edit", "--clear times"))
        if record.reason == "until" and job.until:
            text = f"The job has expired: it has no more occurrences up to {self._time(job.until)} (--until)."
            return Finding("until", text, command_on(record, "edit", "--clear until"))
        return Finding("done", "The job has ended, since its schedule has no more occurrences.")

    def _time(self, moment: datetime) -> str:
        return moment_in_words(moment, self._zone, self._now)

    def _when(self, moment: datetime) -> str:
        return moment_and_distance(moment, self._zone, self._now)

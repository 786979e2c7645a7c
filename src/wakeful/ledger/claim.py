"""Claim: stamps as many waiting runs as an engine has slots for."""

from dataclasses import dataclass
from datetime import datetime
from itertools import product

from wakeful.ledger.batches import BATCH
from wakeful.ledger.rows import never_started
from wakeful.ledger.turns import brief_for
from wakeful.model.record import JobRecord, JobState, Scope, set_state
from wakeful.model.run import SCHEDULE, LedgerRun, Status
from wakeful.rules.slots import Slots, Waiting, choose
from wakeful.store import Transaction


class Fenced(Exception):
    """The generation has been reaped, and may start nothing more."""


@dataclass(frozen=True, slots=True)
class Claim:
    runs: list[LedgerRun]
    # Where none was ready, when the first will be.
    again_at: datetime | None = None


def claim(tx: Transaction, generation: str, queue: str, slots: Slots, *, catch_up: bool) -> Claim:
    waiting: list[Waiting] = []
    for agent, late in product((False, True), {False, catch_up}):
        if (room := slots.room(agent=agent, catch_up=late)) > 0:
            waiting += tx.runs.head_of_line(queue, agent=agent, catch_up=late, limit=min(room, BATCH))
    chosen = choose((run for run in waiting if run.not_before <= tx.now), slots)
    if not chosen:
        return Claim([], min((run.not_before for run in waiting), default=None))
    return _start(tx, generation, queue, chosen)


def claim_turn(tx: Transaction, generation: str, scope: Scope, *, catch_up: bool) -> Claim:
    """The next turn of the session that an engine hosts, which needs no slot."""
    head = tx.runs.head_of_inbox(scope.session or "", catch_up=catch_up)
    if head is None or head.not_before > tx.now:
        return Claim([], head.not_before if head else None)
    return _start(tx, generation, scope.queue, [head])


def _start(tx: Transaction, generation: str, queue: str, chosen: list[Waiting]) -> Claim:
    if not tx.generations.hold(generation):
        raise Fenced
    records = tx.jobs.lock({run.job_id for run in chosen})
    started = tx.runs.start([run.seq for run in _within_times(chosen, records)], generation, queue, tx.now)
    started.sort(key=lambda run: (run.catch_up, run.not_before, run.seq))
    counted = [records[run.job_id] for run in started if _counts(run)]
    for record in counted:
        record.runs += 1
        if (times := _times(record)) and record.runs >= times:
            _end(tx, record)
    tx.jobs.save_progress({record.id: record for record in counted}.values())
    for run in started:
        run.brief = brief_for(tx, run) if run.agent else None
    return Claim(started)


def _counts(run: LedgerRun) -> bool:
    return run.trigger == SCHEDULE and run.attempt == 1


def _times(record: JobRecord) -> int | None:
    return None if record.error else record.definition.times


def _within_times(chosen: list[Waiting], records: dict[str, JobRecord]) -> list[Waiting]:
    """A job with a limit starts one run in a batch, so that the limit is looked at after each."""
    first: dict[str, Waiting] = {}
    return [run for run in chosen if first.setdefault(run.job_id, run) is run or not _times(records[run.job_id])]


def _end(tx: Transaction, record: JobRecord) -> None:
    set_state(record, JobState.ENDED, "times", tx.now)
    surplus = [run for run in tx.runs.open_of([record.id])[record.id] if run.status == Status.QUEUED and _counts(run)]
    tx.runs.save_endings(never_started(surplus, Status.SKIPPED, "times", tx.now))

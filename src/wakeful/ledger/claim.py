"""Claim: stamps as many waiting runs as an engine has slots for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product

from wakeful.ledger.batches import BATCH
from wakeful.ledger.post import post_budget_notice
from wakeful.ledger.rows import never_started
from wakeful.ledger.skips import fold_skip
from wakeful.ledger.spending import caps_of, count_run, first_reached, payer_of
from wakeful.ledger.turns import read_brief, release_prompts
from wakeful.model.record import JobRecord, JobState, Scope, set_state
from wakeful.model.run import BACKGROUND, UNASKED, LedgerRun, Status
from wakeful.model.settings import Settings
from wakeful.rules.slots import Slots, Waiting, choose
from wakeful.store import Transaction


class Fenced(Exception):
    """The generation has been reaped, and may start nothing more."""


@dataclass(frozen=True, slots=True)
class Claim:
    runs: list[LedgerRun]
    # Where none was ready, when the first will be.
    again_at: datetime | None = None
    over_budget: Sequence[LedgerRun] = ()


def claim(tx: Transaction, generation: str, queue: str, slots: Slots, settings: Settings, *, catch_up: bool) -> Claim:
    waiting: list[Waiting] = []
    for agent, late in product((False, True), {False, catch_up}):
        if (room := slots.room(agent=agent, catch_up=late)) > 0:
            waiting += tx.runs.head_of_line(queue, agent=agent, catch_up=late, limit=min(room, BATCH))
    chosen = choose((run for run in waiting if run.not_before <= tx.now), slots)
    if not chosen:
        return Claim([], min((run.not_before for run in waiting), default=None))
    return _start(tx, generation, queue, chosen, settings)


def claim_turn(tx: Transaction, generation: str, scope: Scope, settings: Settings, *, catch_up: bool) -> Claim:
    """The next turn of the session that an engine hosts, which needs no slot."""
    head = tx.runs.head_of_inbox(scope.session or "", catch_up=catch_up)
    if head is None or head.not_before > tx.now:
        return Claim([], head.not_before if head else None)
    return _start(tx, generation, scope.queue, [head], settings)


def _start(tx: Transaction, generation: str, queue: str, chosen: list[Waiting], settings: Settings) -> Claim:
    if not tx.generations.hold(generation):
        raise Fenced
    records = tx.jobs.lock({run.job_id for run in chosen})
    started = tx.runs.start([run.seq for run in _within_times(chosen, records)], generation, queue, tx.now)
    started.sort(key=lambda run: (run.catch_up, run.not_before, run.seq))
    over_budget = [run for run in started if not _admit(tx, records[run.job_id], run, settings)]
    tx.runs.save_endings(over_budget)
    for run in over_budget:
        fold_skip(tx, run)
    started = [run for run in started if run.status == Status.RUNNING]
    counted = [records[run.job_id] for run in started if _counts(run)]
    for record in counted:
        record.runs += 1
        if (times := _times(record)) and record.runs >= times:
            _end(tx, record)
    tx.jobs.save_progress({record.id: record for record in counted}.values())
    return Claim(started, over_budget=over_budget)


def _admit(tx: Transaction, record: JobRecord, run: LedgerRun, settings: Settings) -> bool:
    """Counts the run against its budgets and briefs it, or ends it in memory."""
    payer = payer_of(tx, record, run)
    caps = [] if run.trigger == BACKGROUND else caps_of(tx, payer, settings)
    if cap := first_reached(tx, caps):
        never_started([run], Status.SKIPPED, "budget", tx.now)
        run.started_at, run.error = None, cap.reached_in_words(tx.now)
        post_budget_notice(tx, payer.record, run, cap, settings)
        return False
    count_run(tx, payer, run, caps)
    if run.session:
        release_prompts(tx, run.session)
    metered = any(cap.limit.measure != "runs" for cap in caps)
    if run.agent or run.parent or metered or record._gate_digest:
        run.brief = replace(read_brief(tx, run), metered=metered, gate_digest=record._gate_digest)
    return True


def _counts(run: LedgerRun) -> bool:
    return run.trigger in UNASKED and run.attempt == 1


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

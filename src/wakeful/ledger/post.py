"""Writes the outbox rows that follow from a run's end, in the transaction that stores that end."""

from collections.abc import Sequence
from contextlib import suppress

from wakeful.errors import InvalidInput
from wakeful.ledger import notices
from wakeful.ledger.messages import DEEPEST, tell
from wakeful.model.channel import Kind
from wakeful.model.definition import decode
from wakeful.model.delivery import Delivery, DeliveryStatus
from wakeful.model.ids import new_id
from wakeful.model.job import Job
from wakeful.model.record import DEFAULT_QUEUE, STAND_IN, JobRecord, JobState
from wakeful.model.run import CHAT, DELIVERY, FAILURES, LedgerRun
from wakeful.model.session_keys import session_key
from wakeful.model.settings import Settings
from wakeful.model.target import kind_of
from wakeful.rules.alerts import alert_targets, answer_targets, should_alert
from wakeful.rules.budget import Cap
from wakeful.rules.sending import digest_of, why_withheld
from wakeful.store import Transaction

LOOK_BACK = 50


def post_answer(tx: Transaction, record: JobRecord, run: LedgerRun, settings: Settings) -> None:
    job, rows = _as_it_was(record, run), []
    if job is None:
        return
    if record._alerted_at:
        record._alerted_at = None
        failed = next((r for r in tx.runs.newest(record.id, LOOK_BACK) if r.status in FAILURES), None)
        text = notices.recovery(record, run, failed)
        rows += [_row(tx, run, "recovery", target, text) for target in _alert_targets(record, job, settings)]
    for target in answer_targets(job, settings.delivery):
        row, answer = _row(tx, run, "answer", target), run.output or ""
        last = tx.deliveries.last_digest(record.id, target) if job.deliver_on == "change" else None
        row._digest, row.reason = digest_of(answer), why_withheld(job, answer, last)
        if row.reason:
            row.status, row.finished_at = DeliveryStatus.SUPPRESSED, tx.now
        rows.append(row)
    _post(tx, run, rows, settings)


def post_failure(
    tx: Transaction, record: JobRecord, run: LedgerRun, settings: Settings, *, paused: bool, final: bool
) -> None:
    """The job's counters must already say so. `final`: no retry follows."""
    job = _as_it_was(record, run)
    is_message = record.reason == STAND_IN
    if job is None or run.trigger == CHAT or (record.state == JobState.REMOVED and not is_message):
        return
    told = answer_targets(job, settings.delivery) if final and job.deliver_on == "failure" else ()
    rows = [_row(tx, run, "failure", target, notices.failure(record, run)) for target in told]
    last_chance = record.state == JobState.ENDED or (is_message and final)
    targets = _alert_targets(record, job, settings)
    if targets and should_alert(record.failures, record._alerted_at, tx.now, last_chance=last_chance, paused=paused):
        record._alerted_at = tx.now
        rows += [_row(tx, run, "alert", t, notices.alert(record, run)) for t in targets if t not in told]
    _post(tx, run, rows, settings)


def post_budget_notice(tx: Transaction, record: JobRecord, run: LedgerRun, cap: Cap, settings: Settings) -> None:
    """Each target hears once of each budget in a period, however many runs and jobs it stops."""
    job = _as_it_was(record, run)
    targets = _alert_targets(record, job, settings) if job else ()
    key = f"{cap.account} {cap.limit} {cap.period(tx.now)[0].timestamp()}"
    untold = [target for target in targets if tx.books.tell_once(digest_of(f"{key} {target}"), tx.now)]
    _post(
        tx, run, [_row(tx, run, "budget", target, notices.budget(record, cap, tx.now)) for target in untold], settings
    )


def post_undelivered(tx: Transaction, failed: Sequence[Delivery], settings: Settings) -> None:
    """Each alert target hears once a day of each other target that loses answers."""
    runs = tx.runs.get([delivery.run_id for delivery in failed]) if failed else {}
    for delivery in failed:
        record, run = tx.jobs.get(delivery.job_id), runs[delivery.run_id]
        job = record and _as_it_was(record, run)
        for target in _alert_targets(record, job, settings) if record and job else ():
            # To write to a session takes locks that must not follow the outbox's.
            if target == delivery._target or kind_of(target) == "session":
                continue
            if tx.books.tell_once(digest_of(f"{delivery._target} {tx.now.date()} {target}"), tx.now):
                row = _row(tx, run, "undelivered", target, notices.undelivered(delivery))
                row._queue = delivery._queue
                tx.deliveries.insert([row])


def hand_to_session(tx: Transaction, delivery: Delivery, run: LedgerRun, settings: Settings) -> None:
    """A session is in this very store, so the delivery ends here and needs no courier. The caller saves it."""
    key = session_key(delivery._target, settings)
    # A session has its own answers in its history already.
    own = delivery.kind == "answer" and key == run.session
    delivery.reason = "same_session" if own else "depth" if run.depth >= DEEPEST else None
    delivery.status, delivery.finished_at = (
        DeliveryStatus.SUPPRESSED if delivery.reason else DeliveryStatus.SENT,
        tx.now,
    )
    if not delivery.reason:
        tell(
            tx, key, DELIVERY, notices.delivered_to_session(run, delivery.kind, delivery._text or run.output or ""), run
        )
        if delivery._digest:
            tx.deliveries.note_answer_sent(delivery)


def _post(tx: Transaction, run: LedgerRun, rows: Sequence[Delivery], settings: Settings) -> None:
    for row in rows:
        if row.status == DeliveryStatus.PENDING and kind_of(row._target) == "session":
            hand_to_session(tx, row, run, settings)
    tx.deliveries.insert(rows)


def _as_it_was(record: JobRecord, run: LedgerRun) -> Job | None:
    """An answer goes where its job said when the run was queued."""
    if run.snapshot != record._definition:
        with suppress(InvalidInput):
            return decode(run.snapshot or "")
    return None if record.error else record.definition


def _alert_targets(record: JobRecord, as_it_was: Job, settings: Settings) -> Sequence[str]:
    return alert_targets(
        as_it_was if record.error or record.reason == STAND_IN else record.definition, settings.delivery
    )


def _row(tx: Transaction, run: LedgerRun, kind: Kind, target: str, text: str | None = None) -> Delivery:
    return Delivery(
        id=new_id(),
        run_id=run.id,
        job=run.job,
        job_id=run.job_id,
        kind=kind,
        status=DeliveryStatus.PENDING,
        created_at=tx.now,
        _target=target,
        _text=text,
        _queued_at=tx.now,
        _queue=run.queue or DEFAULT_QUEUE,
    )

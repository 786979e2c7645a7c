from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Executable, bindparam, exists, func, select, union_all

from wakeful.model.record import Scope
from wakeful.model.run import UNASKED, LedgerRun, Status
from wakeful.rules.slots import Waiting
from wakeful.store.records import Mapper
from wakeful.store.tables import PENDING, QUEUED, RUNNING, deliveries, generations, runs, sessions, word
from wakeful.store.topics import Queries, Topic

_MAPPER = Mapper(LedgerRun, runs)
_INSERTED = [column.name for column in runs.c if not column.primary_key]
_PROGRESS = ("model", "usage", "leader", "refusals", "worktree", "booked", "asking")
_ENDING = (*_PROGRESS, "status", "reason", "started_at", "finished_at", "output", "error")
_STATUSES = {str(status): status for status in Status}

_UPDATE = runs.update().where(runs.c.seq == bindparam("key"))
_BY_IDS = runs.select().where(runs.c.id.in_(bindparam("ids")))
_OPEN = union_all(*(runs.select().where(state, runs.c.job_id.in_(bindparam("ids"))) for state in (RUNNING, QUEUED)))
_other = runs.alias("other")


def _held(name: str) -> ColumnElement[bool]:
    return exists().where(_other.c.status == word("running"), _other.c[name] == runs.c[name])


_BLOCKED = (
    (runs.c.exclusive & _held("job_id"))
    | (runs.c.session.is_not(None) & _held("session"))
    | (runs.c.lock.is_not(None) & _held("lock"))
)
_FOR_A_HOST = runs.c.session.is_not(None) & (
    exists().where(generations.c.session == runs.c.session)
    | exists().where(sessions.c.key == runs.c.session, sessions.c.outside)
)
_IN_LINE = QUEUED & (runs.c.queue == bindparam("queue"))
_IN_INBOX = QUEUED & (runs.c.session == bindparam("session")) & runs.c.queue.is_not(None)
_FIRST_UNBLOCKED = (
    select(*(runs.c[name] for name in Waiting._fields))
    .where(runs.c.not_before.is_not(None), ~_BLOCKED)
    .order_by(runs.c.not_before, runs.c.seq)
    .limit(bindparam("limit"))
)
_HEAD_OF_LINE = _FIRST_UNBLOCKED.where(
    _IN_LINE, runs.c.agent == bindparam("agent"), runs.c.catch_up == bindparam("catch_up"), ~_FOR_A_HOST
)
_HEAD_OF_INBOX = _FIRST_UNBLOCKED.where(_IN_INBOX, runs.c.catch_up.in_(bindparam("catch_up")))
_START = (
    runs.update()
    .where(QUEUED, runs.c.seq.in_(bindparam("seqs")))
    .values(status=Status.RUNNING, generation=bindparam("stamp"), started_at=bindparam("now"), queue=bindparam("by"))
    .returning(*runs.c)
)
_LATE = runs.c.agent.in_([False, True]) & (runs.c.catch_up == bindparam("yes", True))
# By whether the scope has a session.
_CATCHING_UP = {False: _IN_LINE & _LATE, True: (_IN_LINE | _IN_INBOX) & _LATE}
_UNPACED = {
    hosts: select(runs.c.seq).where(late, runs.c.not_before.is_(None)).limit(1) for hosts, late in _CATCHING_UP.items()
}
_STOPS = select(runs.c.id, runs.c.stop_reason).where(RUNNING, runs.c.stop_reason.is_not(None))
_PRUNABLE = runs.c.finished_at.is_not(None) & ~exists().where(deliveries.c.run_id == runs.c.id, PENDING)


class Runs(Queries):
    def insert(self, new: Sequence[LedgerRun]) -> None:
        if new:
            self._execute(runs.insert(), [_MAPPER.values(run, _INSERTED) for run in new])
            self._changed.add(Topic.RUNS)

    def start(self, seqs: Collection[int], generation: str, queue: str, now: datetime) -> list[LedgerRun]:
        return self._runs(_START, seqs=list(seqs), stamp=generation, by=queue, now=now)

    def save_progress(self, changed: Collection[LedgerRun]) -> None:
        self._update(changed, _PROGRESS)

    def save_endings(self, ended: Collection[LedgerRun]) -> None:
        self._update(ended, _ENDING, Topic.RUNS)

    def save_spans(self, grown: Collection[LedgerRun]) -> None:
        self._update(grown, ("ordinal", "count", "scheduled_for", "first_scheduled_for", "finished_at"), Topic.RUNS)

    def ask_to_stop(self, running: Collection[LedgerRun], reason: str) -> None:
        for run in running:
            # A user's cancel outranks a replacement.
            run.stop_reason = run.stop_reason if run.stop_reason == "user" else reason
        self._update(running, ("stop_reason",), Topic.STOPS)

    def _update(self, changed: Collection[LedgerRun], columns: Iterable[str], topic: Topic | None = None) -> None:
        if changed:
            self._execute(_UPDATE, [{"key": run.seq} | _MAPPER.values(run, columns) for run in changed])
            self._changed.update([topic] if topic else [])

    def get(self, ids: Collection[str]) -> dict[str, LedgerRun]:
        return {run.id: run for run in self._runs(_BY_IDS, ids=list(ids))}

    def find(self, prefix: str) -> list[LedgerRun]:
        """Up to two runs whose id starts so."""
        found = self._runs(runs.select().where(runs.c.id >= prefix, runs.c.id < prefix + "g").limit(2))
        return [run for run in found if run.id.startswith(prefix)]

    def open_of(self, job_ids: Collection[str]) -> dict[str, list[LedgerRun]]:
        """Each job's queued and running runs, oldest first."""
        by_job = defaultdict(list)
        for run in sorted(self._runs(_OPEN, ids=list(job_ids)), key=lambda run: run.seq or 0):
            by_job[run.job_id].append(run)
        return by_job

    def running(self, generation: str) -> list[LedgerRun]:
        return self._runs(runs.select().where(RUNNING, runs.c.generation == generation))

    def jobs_with_open_runs(self, queue: str | None = None) -> list[str]:
        here = [runs.c.queue == queue] if queue else []
        queries = (select(runs.c.job_id).where(state, *here) for state in (QUEUED, RUNNING))
        return sorted(set(self._execute(union_all(*queries)).scalars()))

    def stop_requests(self) -> dict[str, str]:
        return dict(self._execute(_STOPS).all())

    def head_of_line(self, queue: str, *, agent: bool, catch_up: bool, limit: int) -> list[Waiting]:
        """The first in line, ready or not, of those that no other run holds up and that are not for a host."""
        rows = self._execute(_HEAD_OF_LINE, {"queue": queue, "agent": agent, "catch_up": catch_up, "limit": limit})
        return [Waiting(*row) for row in rows]

    def head_of_inbox(self, session: str, *, catch_up: bool) -> Waiting | None:
        row = self._execute(_HEAD_OF_INBOX, {"session": session, "catch_up": [False, catch_up], "limit": 1}).first()
        return Waiting(*row) if row else None

    def in_session(self, session: str, status: Status) -> list[LedgerRun]:
        query = runs.select().where(runs.c.session == session, runs.c.status == status)
        return sorted(self._runs(query), key=lambda run: run.seq or 0)

    def ended_in_session(self, session: str, since: datetime, limit: int) -> list[LedgerRun]:
        """The last to end, in the order that they did."""
        query = runs.select().where(runs.c.session == session, runs.c.finished_at > since)
        return self._runs(query.order_by(runs.c.finished_at.desc(), runs.c.seq.desc()).limit(limit))[::-1]

    def delete(self, run: LedgerRun) -> None:
        self._execute(runs.delete().where(runs.c.seq == run.seq))

    def follows(self, job_id: str, parent: str) -> bool:
        return (
            self._execute(select(runs.c.seq).where(runs.c.job_id == job_id, runs.c.parent == parent).limit(1)).first()
            is not None
        )

    def occurrence_before(self, run: LedgerRun) -> LedgerRun | None:
        """The latest attempt at it."""
        query = runs.select().where(runs.c.job_id == run.job_id, runs.c.ordinal < run.ordinal)
        return next(iter(self._runs(query.order_by(runs.c.ordinal.desc(), runs.c.attempt.desc()).limit(1))), None)

    def started_since(self, job_id: str, since: datetime) -> int:
        query = select(func.count()).where(
            runs.c.job_id == job_id, runs.c.started_at > since, runs.c.status != Status.SKIPPED
        )
        return self._execute(query).scalar_one()

    def holding(self, lock: str) -> list[LedgerRun]:
        return self._runs(runs.select().where(RUNNING, runs.c.lock == lock))

    def undefer(self, released: Collection[LedgerRun]) -> None:
        self._update(released, ("deferred", "not_before"), Topic.RUNS)

    def answers(self, job_id: str, limit: int) -> list[tuple[datetime, str]]:
        """The newest first."""
        query = select(runs.c.finished_at, runs.c.output).where(runs.c.job_id == job_id, runs.c.status == Status.OK)
        rows = self._execute(query.where(runs.c.output.is_not(None)).order_by(runs.c.seq.desc()).limit(limit))
        return [(when, output) for when, output in rows]

    def any_unpaced(self, scope: Scope) -> bool:
        return self._execute(_UNPACED[bool(scope.session)], scope._asdict()).first() is not None

    def jobs_catching_up(self, scope: Scope, *, agent: bool, only_unpaced: bool) -> list[str]:
        """The one that has waited longest comes first."""
        query = select(runs.c.job_id).where(_CATCHING_UP[bool(scope.session)], runs.c.agent == agent)
        query = query.where(runs.c.not_before.is_(None)) if only_unpaced else query
        query = query.group_by(runs.c.job_id).order_by(func.min(runs.c.scheduled_for), func.min(runs.c.seq))
        return list(self._execute(query, scope._asdict()).scalars())

    def give_turns(self, turns: Mapping[str, datetime]) -> None:
        if turns:
            query = runs.update().where(QUEUED, runs.c.job_id == bindparam("key"), runs.c.catch_up)
            self._execute(query, [{"key": job_id, "not_before": turn} for job_id, turn in turns.items()])
            self._changed.add(Topic.RUNS)

    def move_to_queue(self, job_id: str, queue: str | None) -> None:
        """A job's scheduled runs that wait. In no queue, nobody claims them."""
        waiting = runs.update().where(QUEUED, runs.c.job_id == job_id, runs.c.trigger.in_(UNASKED))
        if self._execute(waiting.values(queue=queue)).rowcount:
            # The ticker gives a catch-up run its turn.
            self._changed.update([Topic.RUNS, Topic.SCHEDULES])

    def release_by(self, job_id: str, moment: datetime) -> None:
        """Lets a job's waiting runs start at `moment`, where they would have waited longer."""
        late = runs.update().where(QUEUED, runs.c.job_id == job_id, runs.c.not_before > moment)
        self._execute(late.values(not_before=moment))
        self._changed.add(Topic.RUNS)

    def newest(self, job_id: str | None, limit: int | None, status: str | None = None) -> list[LedgerRun]:
        conditions: list[ColumnElement[bool]] = [runs.c.job_id == job_id] if job_id else []
        conditions += [runs.c.status == status] if status else []
        return self._runs(runs.select().where(*conditions).order_by(runs.c.seq.desc()).limit(limit))

    def last_occurrence(self, job_id: str, *, by: datetime | None = None) -> LedgerRun | None:
        """The latest attempt at the latest occurrence, or at the latest up to a time."""
        query = runs.select().where(runs.c.job_id == job_id, runs.c.ordinal.is_not(None))
        if by:
            query = query.where(func.coalesce(runs.c.first_scheduled_for, runs.c.scheduled_for) <= by)
        return next(iter(self._runs(query.order_by(runs.c.ordinal.desc(), runs.c.attempt.desc()).limit(1))), None)

    def attempts(self, run: LedgerRun) -> list[LedgerRun]:
        """All attempts at the same occurrence or order as `run`, first to last."""
        query = runs.select().where(runs.c.job_id == run.job_id, runs.c.ordinal == run.ordinal)
        if run.ordinal is None:
            query = query.where(runs.c.scheduled_for == run.scheduled_for)
        return self._runs(query.order_by(runs.c.attempt))

    def count_open(self) -> dict[str, int]:
        counts = {"queued": QUEUED, "running": RUNNING}
        return {name: self._execute(select(func.count()).where(state)).scalar_one() for name, state in counts.items()}

    def ended_before(self, moment: datetime, limit: int) -> list[int]:
        query = select(runs.c.seq).where(runs.c.finished_at < moment, _PRUNABLE).order_by(runs.c.finished_at)
        return list(self._execute(query.limit(limit)).scalars())

    def jobs_with_more_than(self, most: int) -> list[str]:
        return list(self._execute(select(runs.c.job_id).group_by(runs.c.job_id).having(func.count() > most)).scalars())

    def beyond_newest(self, job_id: str, most: int, limit: int) -> list[int]:
        query = select(runs.c.seq).where(runs.c.job_id == job_id, _PRUNABLE)
        return list(self._execute(query.order_by(runs.c.seq.desc()).offset(most).limit(limit)).scalars())

    def delete_ended(self, seqs: Collection[int]) -> list[tuple[str, str, int]]:
        """Gives each one's id, its job, and how many occurrences it stood for."""
        query = runs.delete().where(runs.c.seq.in_(seqs), _PRUNABLE)
        rows = self._execute(query.returning(runs.c.id, runs.c.job_id, runs.c.ordinal, runs.c.attempt, runs.c["count"]))
        return [(id, job, count if ordinal and attempt == 1 else 0) for id, job, ordinal, attempt, count in rows]

    def _runs(self, query: Executable, **parameters: Any) -> list[LedgerRun]:
        found = _MAPPER.records(self._execute(query, parameters))
        for run in found:
            run.status = _STATUSES[run.status]
        return found

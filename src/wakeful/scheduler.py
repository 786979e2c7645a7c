"""The one facade. It wires the parts together and hands each call on."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from wakeful.checks import Checks
from wakeful.errors import InvalidInput, StoreError, quoted
from wakeful.insight.health import ailments
from wakeful.insight.status import Overview, engine_troubles, overview
from wakeful.insight.subscription import Subscription
from wakeful.insight.usage import usage_by
from wakeful.ledger import jobs, outbox, runs, sessions
from wakeful.ledger.batches import batches
from wakeful.ledger.follow import WORTH_WAITING, delivered, ended, endings, log_entries
from wakeful.ledger.lookup import (
    DeliveryKey,
    JobKey,
    RunKey,
    find_delivery,
    find_job,
    find_run,
    history_filter,
    lock_job,
    with_deliveries,
)
from wakeful.ledger.matching import Change, Matcher, Onlooker
from wakeful.ledger.messages import MESSAGE_OPTIONS, leave, message
from wakeful.model.context import CURRENT, Runner
from wakeful.model.definition import with_changes
from wakeful.model.delivery import Delivery, DeliveryStatus
from wakeful.model.home import Config, config_path, data_folder, default_store, load_settings
from wakeful.model.ids import new_id
from wakeful.model.job import Job, checked_queues
from wakeful.model.output import storable
from wakeful.model.record import DEFAULT_QUEUE, HOST, PRIVATE, WORKER, JobRecord, JobState
from wakeful.model.run import OPEN, WAKE, LogEntry, Run, Status
from wakeful.model.session import Session, Turn
from wakeful.model.session_keys import (
    SESSION_VARIABLE,
    agent_of,
    session_of,
)
from wakeful.model.settings import with_concurrency
from wakeful.model.spending import Spending
from wakeful.model.target import kind_of
from wakeful.model.tool import Audience
from wakeful.rules.budget import shared_zone
from wakeful.store import Store
from wakeful.system.clock import Clock
from wakeful.system.machine import Machine
from wakeful.system.paths import expanded
from wakeful.system.tokens import token_files
from wakeful.temporal import connect_to

# Managing jobs should not pay for loading the engine, so it is imported where it is started.
if TYPE_CHECKING:
    from wakeful.engine import Engine
    from wakeful.engine.background import Background
    from wakeful.engine.parts import OpenTarget, Parts
    from wakeful.hosting.conversation import Conversation
    from wakeful.hosting.inbox import Inbox
    from wakeful.importers.report import Report
    from wakeful.insight.forecast import Forecast
    from wakeful.insight.rehearsal import Rehearsal
    from wakeful.insight.why import Explanation
    from wakeful.jobfile.exporting import Export


@dataclass(frozen=True)
class Wiring:
    """The parts that tests replace."""

    clock: Clock = field(default_factory=Clock)
    machine: Machine = field(default_factory=Machine)
    runners: Callable[[dict[str, Runner]], Mapping[str, Runner]] = dict
    open_target: "OpenTarget | None" = None


class Scheduler:
    """Jobs and their runs in one store. Any thread may use it, and managing jobs needs no running engine.

    `store` is a path or ":memory:". `config` is a path, or a mapping of the same shape as the file. Both default to
    what the command line uses. A job is given by its name, its id, a unique prefix of its id, or its record.
    """

    def __init__(
        self, store: str | os.PathLike[str] | None = None, *, config: Config = None, _wiring: Wiring | None = None
    ) -> None:
        self._wiring = _wiring or Wiring()
        self._machine = self._wiring.machine
        self._config, self._settings = config, load_settings(config)
        self._store = Store(default_store() if store is None else store, self._wiring.clock)
        # Each engine that is serving, with the limits that it was started with.
        self._engines: dict[Engine, dict[str, int | None]] = {}
        self._inboxes: set[Inbox] = set()

    def close(self) -> None:
        """Closes the store's connections, which also happens once the scheduler is no longer referred to."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Jobs

    def add(self, job: Job, *, replace: bool = False, paused: bool = False) -> JobRecord:
        """On disk when this returns. The same job again changes nothing; another by its name needs `replace`."""
        return self._add([job], DEFAULT_QUEUE, replace, paused=paused)[0]

    def add_many(self, jobs: Iterable[Job], /, *, replace: bool = False) -> list[JobRecord]:
        """All of them in one transaction, or none."""
        return self._add(jobs, DEFAULT_QUEUE, replace)

    def jobs(self, *, owner: str | None = None, all: bool = False) -> list[JobRecord]:
        """By name. Jobs that have ended are left out unless `all` is given."""
        with self._store.read() as tx:
            return tx.jobs.listing(owner=owner and storable(owner), ended=all)

    def get(self, job: JobKey) -> JobRecord:
        with self._store.read() as tx:
            return find_job(tx, job)

    def edit(self, job: JobKey, /, **changes: Any) -> JobRecord:
        """Changes the named fields of the job or of its action, and no others. None puts one back to its default."""
        changes = self._checks.changes(self.get(job).definition, changes)
        with self._store.write() as tx:
            if changes.keys() & {"name", "schedule"}:
                # In the order that `add` takes its locks.
                tx.jobs.lock_named([])
            jobs.edit(tx, record := lock_job(tx, job), changes, self._machine)
        return record

    def pause(self, job: JobKey) -> JobRecord:
        """Nothing scheduled starts until it is resumed. A run under way goes on."""
        with self._store.write() as tx:
            jobs.pause(tx, [record := jobs.not_over(tx, lock_job(tx, job))])
        return record

    def resume(self, job: JobKey) -> JobRecord:
        """Goes on from now. The time it was paused is not caught up."""
        with self._store.write() as tx:
            jobs.resume(tx, [record := jobs.not_over(tx, lock_job(tx, job))])
        return record

    def rewind(self, job: JobKey) -> JobRecord:
        """After the clock was wrongly ahead, lets the job fire again at the times that it passed meanwhile."""
        with self._store.write() as tx:
            jobs.rewind(tx, [record := lock_job(tx, job)])
        return record

    def pause_all(self) -> list[JobRecord]:
        with self._store.write() as tx:
            ids = {*tx.jobs.ids(state=JobState.ACTIVE), *tx.runs.jobs_with_open_runs()}
            return jobs.for_each(tx, sorted(ids), jobs.pause)

    def resume_all(self) -> list[JobRecord]:
        with self._store.write() as tx:
            return jobs.for_each(tx, tx.jobs.ids(state=JobState.PAUSED), jobs.resume)

    def rewind_all(self) -> list[JobRecord]:
        with self._store.write() as tx:
            return jobs.for_each(tx, tx.jobs.ids(ahead_of=tx.now), jobs.rewind)

    def remove(self, job: JobKey) -> JobRecord:
        """Cancels its unfinished runs, and keeps its history."""
        with self._store.write() as tx:
            jobs.remove(tx, record := lock_job(tx, job))
        return record

    def apply(
        self,
        file: str | os.PathLike[str],
        *,
        prune: bool = False,
        adopt: bool = False,
        dry_run: bool = False,
        _onlooker: Onlooker | None = None,
    ) -> list[Change]:
        """Makes the store match a file of jobs, all or nothing. `prune` removes those that it made and has no more."""
        from wakeful.jobfile.applying import apply

        return apply(self._matcher(dry_run, _onlooker), os.fspath(file), prune=prune, adopt=adopt)

    def export(self, *, owner: str | None = None, _onlooker: Onlooker | None = None) -> "Export":
        """The jobs that are not over, as a file for `apply`."""
        from wakeful.jobfile.exporting import export

        return export(self.jobs(owner=owner, all=True), self._store.clock.now(), _onlooker or Onlooker())

    def import_jobs(
        self,
        path: str | os.PathLike[str],
        *,
        activate: bool = False,
        mapping: Mapping[str, str] | None = None,
        dry_run: bool = False,
        _onlooker: Onlooker | None = None,
    ) -> "Report":
        """Reads another scheduler's store or folder. New jobs are paused, unless `activate` gives each its state."""
        from wakeful.importers.importing import import_jobs
        from wakeful.importers.names import Names

        names = Names(mapping or {}, self._settings, self._checks.target)
        return import_jobs(self._matcher(dry_run, _onlooker), os.fspath(path), names, activate=activate)

    def _matcher(self, dry_run: bool, onlooker: Onlooker | None) -> Matcher:
        return Matcher(self._store, self._machine, self._checks.jobs, onlooker or Onlooker(), dry_run)

    # Runs

    def run(self, job: JobKey, *, wait: bool = False, idempotency_key: str | None = None) -> Run:
        """Queues a run now, and moves no schedule. With `wait`, this process carries it out and delivers it.

        An `idempotency_key` that the job has had before gives that run again, and starts nothing.
        """
        if not wait:
            with self._store.write() as tx:
                run = runs.run_now(tx, lock_job(tx, job), self._machine, key=idempotency_key)
                return with_deliveries(tx, [run])[0]
        record = self.get(job)
        with self._own_engine() as own:
            with self._store.write() as tx:
                run = runs.run_now(tx, lock_job(tx, record), self._machine, own.parts.queue, key=idempotency_key)
            try:
                ended(self._store, run)
            except KeyboardInterrupt:
                if self.get_run(run).status in OPEN:
                    self.cancel(run)
                    ended(self._store, run)
                raise
        return self.get_run(run)

    def runs(self, job: JobKey | None = None, *, limit: int | None = None, status: str | None = None) -> list[Run]:
        """Newest first. A removed job's history can still be asked for."""
        with self._store.read() as tx:
            return with_deliveries(tx, tx.runs.newest(*history_filter(tx, job, limit, status, Status)))

    def get_run(self, run: RunKey) -> Run:
        with self._store.read() as tx:
            return with_deliveries(tx, [find_run(tx, run)])[0]

    def logs(self, run: RunKey, *, follow: bool = False) -> Iterator[LogEntry]:
        """Its transcript, or what it printed. With `follow`, as it comes, until the run ends."""
        return log_entries(self._store, self.get_run(run), follow=follow)

    def cancel(self, run: RunKey) -> Run:
        """A queued run ends at once. A running one is told to stop, whichever process has it."""
        with self._store.write() as tx:
            cancelled = runs.cancel(tx, find_run(tx, run))
        runs.reap_dead_owners(self._store, self._machine, [cancelled], self._settings)
        return self.get_run(cancelled)

    def cancel_all(self) -> list[Run]:
        with self._store.write() as tx:
            cancelled = runs.cancel_all(tx)
        runs.reap_dead_owners(self._store, self._machine, cancelled, self._settings)
        with self._store.read() as tx:
            return [run for batch in batches(cancelled) for run in tx.runs.get([run.id for run in batch]).values()]

    # Deliveries

    def deliveries(
        self, job: JobKey | None = None, *, limit: int | None = None, status: str | None = None
    ) -> list[Delivery]:
        """Newest first."""
        with self._store.read() as tx:
            return tx.deliveries.newest(*history_filter(tx, job, limit, status, DeliveryStatus))

    def redeliver(self, *deliveries: DeliveryKey, to: str | None = None, wait: bool = False) -> list[Delivery]:
        """Sends stored messages again under the same ids, or `to` another target. With `wait`, from this process."""
        target = None if to is None else self._checks.target(to)
        with self._own_engine() if wait else nullcontext() as own, self._store.write() as tx:
            ids = [find_delivery(tx, delivery).id for delivery in deliveries]
            for id in ids:
                outbox.redeliver(
                    tx, find_delivery(tx, id), own.parts.queue if own else DEFAULT_QUEUE, target, self._settings
                )
        with self._store.read() as tx:
            return [find_delivery(tx, id) for id in ids]

    def test_channel(self, target: str) -> None:
        """Sends a test message now, past the outbox, and raises unless the receiver confirms it."""
        from wakeful.engine.sending import open_target, send_test

        if kind_of(target := self._checks.target(target)) == "session":
            raise InvalidInput("a session is not a channel: try it with `wakeful wake`")
        send_test(self._wiring.open_target or open_target, target, self._settings, self._store.clock.now())

    # Sessions

    def inbox(self, session: str = "main", *, agent: str | None = None, owner: str | None = None) -> "Inbox":
        """Lets your own agent loop host a session. It carries an engine for that session's jobs."""
        from wakeful.hosting.inbox import Inbox

        origin = replace(self._conversation(session, agent), owner=owner)
        return Inbox(replace(self._host_parts(origin), outside=True), origin, self._inboxes)

    def wake(self, text: str, *, session: str = "main", agent: str | None = None, **options: Any) -> Run:
        """Leaves a message for a session. It takes a prompt job's `wake`, `deliver`, `model`, `allow` and `timeout`."""
        for name in options.keys() - MESSAGE_OPTIONS:
            raise InvalidInput(f"a message has no option {quoted(name)}: it has {', '.join(MESSAGE_OPTIONS)}")
        if (deferred := options.get("wake") == "next-heartbeat") and len(options) > 1:
            raise InvalidInput("a message that waits for a heartbeat is part of that turn, so it takes no other option")
        (job,) = self._checks.jobs([with_changes(self._conversation(session, agent), options | {"text": text})])
        with self._store.write() as tx:
            return leave(tx, job, WAKE, deferred=deferred)

    def sessions(self) -> list[Session]:
        """The last to be active comes first."""
        with self._store.read() as tx:
            return sessions.listing(tx)

    def history(self, session: str, *, agent: str | None = None) -> list[Turn]:
        """What is kept of a conversation, oldest first."""
        with self._store.read() as tx:
            return tx.sessions.history(sessions.find(tx, self._checks.session(session, agent)).key)

    def reset_session(self, session: str, *, agent: str | None = None) -> None:
        """Forgets what was said in it. Its jobs and waiting messages stay."""
        with self._store.write() as tx:
            sessions.reset(tx, self._checks.session(session, agent))

    # How things stand

    def status(self) -> Overview:
        with self._store.read() as tx:
            return overview(tx, self._machine)

    def events(self, job: JobKey | None = None) -> Subscription:
        """What happens from now on to runs, jobs and deliveries, in whichever process. Use it in a `with` block."""
        with self._store.read() as tx:
            job_id = None if job is None else find_job(tx, job).id
        return Subscription(self._store, job_id)

    def why(self, job: JobKey, *, at: datetime | str | None = None) -> "Explanation":
        """What happened to the last occurrence, or the one `at` a time, and what holds up the next."""
        from wakeful.insight.why import explain

        with self._store.read() as tx:
            return explain(tx, find_job(tx, job, or_removed=True), self._machine, self._settings, at)

    def usage(
        self, job: JobKey | None = None, *, by: str = "job", days: int = 30, owner: str | None = None
    ) -> dict[str | None, Spending]:
        """What was spent in the last `days`, today included, by job, owner, model or day."""
        with self._store.read() as tx:
            job_id = None if job is None else find_job(tx, job, or_removed=True).id
            return usage_by(tx, shared_zone(self._settings.budget), by, days, job_id, owner)

    def forecast(self, *, days: int = 7) -> "Forecast":
        """The coming runs and their likely cost. It runs nothing."""
        from wakeful.insight.forecast import forecast

        with self._store.read() as tx:
            return forecast(tx, self._settings, days)

    def dry_run(self, job: JobKey) -> "Rehearsal":
        """The exact prompt, model and targets that a run would have now. It runs nothing."""
        from wakeful.insight.rehearsal import rehearse

        with self._store.read() as tx:
            return rehearse(tx, find_job(tx, job), self._settings)

    def backup(self, file: str | os.PathLike[str], *, replace: bool = False) -> None:
        """Writes a consistent copy of the store, even while engines use it."""
        self._store.backup(expanded(file), replace=replace)

    # The engine

    async def serve(
        self,
        *,
        concurrency: int | None = None,
        agent_concurrency: int | None = None,
        queue: str | Sequence[str] = DEFAULT_QUEUE,
        temporal: str | None = None,
    ) -> None:
        """Runs the store's jobs on this event loop until `stop`. Cancelling it interrupts what is running.

        Each queue gets an engine, with its own slots. With `temporal`, an address, workers carry out the runs.
        """
        import asyncio

        from wakeful.engine import Engine

        limits = {"concurrency": concurrency, "agent_concurrency": agent_concurrency}
        queues, fleet = checked_queues(queue), None if temporal is None else await connect_to(temporal)
        engines = [Engine(replace(self._parts(name, limits), fleet=fleet)) for name in queues]
        with self._serving(engines, limits):
            async with asyncio.TaskGroup() as others:
                for engine in engines[1:]:
                    others.create_task(engine.run())
                await engines[0].run()

    @contextmanager
    def running(
        self,
        *,
        concurrency: int | None = None,
        agent_concurrency: int | None = None,
        queue: str | Sequence[str] = DEFAULT_QUEUE,
    ) -> Iterator[Self]:
        """Runs the store's jobs on a background thread, and ends the block as `stop` would."""
        from wakeful.engine.background import Background

        limits = {"concurrency": concurrency, "agent_concurrency": agent_concurrency}
        with ExitStack() as held:
            engines = [
                held.enter_context(Background(self._parts(name, limits))).engine for name in checked_queues(queue)
            ]
            with self._serving(engines, limits):
                yield self

    async def work(self, temporal: str, *, queue: str = DEFAULT_QUEUE, concurrency: int | None = None) -> None:
        """Carries out the runs that engines hand to the Temporal server at that address, until `stop`."""
        from wakeful.engine import Engine

        (queue,), fleet, limits = checked_queues(queue), await connect_to(temporal), {"concurrency": concurrency}
        engine = Engine(parts := self._parts(WORKER + new_id(), limits))
        with self._serving([engine], limits):
            await fleet.work(engine, parts, queue)

    def stop(self, *, hurry: bool = False) -> None:
        """Tells this scheduler's engines to claim nothing more. Their runs get 30 s to end, or none in a `hurry`."""
        for engine in list(self._engines):
            engine.tell(partial(engine.stop, hurry=hurry))

    def reload(self) -> None:
        """Reads the config again, and disturbs no run. A bad one raises, and the old one stays in force."""
        self._settings = load_settings(self._config)
        for engine, limits in list(self._engines.items()):
            engine.tell(partial(engine.reload, with_concurrency(self._settings, limits)))

    def restart(self) -> None:
        """Reloads, and begins a new generation in place. The old one's runs are cancelled with the reason `restart`."""
        self.reload()
        for engine in list(self._engines):
            engine.tell(engine.restart)

    def _ailments(self) -> list[str]:
        """What keeps jobs from starting, by name. It blocks, so not on an engine's own loop."""
        here = [name for engine in list(self._engines) for name in engine.ailing()]
        return here or ailments(self._store, self._machine)

    # For the command line

    def _engine_troubles(self, session: str | None, queue: str | None = None) -> list[str]:
        with self._store.read() as tx:
            return engine_troubles(tx, self._machine, self._settings, session, queue)

    @contextmanager
    def _looping(self, job: Job) -> Iterator[Iterator[Run]]:
        """Runs one prompt job in this process for as long as the block lasts, and gives each run as it ends."""
        from wakeful.runners.prompt import PromptRunner

        self._checks.jobs([job])
        with self._own_engine() as own:
            runner = own.parts.runners["prompt"]
            assert isinstance(runner, PromptRunner)
            own.call(runner.preflight(job, self._settings, fetch=True))
            (record,) = self._add([job], own.parts.queue, False)
            try:
                yield endings(self._store, record.id)
            finally:
                with self._store.write() as tx:
                    jobs.remove(tx, tx.jobs.lock([record.id])[record.id])

    @contextmanager
    def _chatting(
        self, session: str, agent: str | None, options: Mapping[str, Any], audience: Audience
    ) -> Iterator["Conversation"]:
        from wakeful.hosting.conversation import Conversation

        origin = self._conversation(session, agent)
        here = {} if self._settings.agent(agent_of(session_of(origin) or "")).workspace else {"cwd": "."}
        origin = with_changes(origin, {**here, **options})
        conversation = Conversation(self._host_parts(origin, audience), origin)
        conversation.attach()
        try:
            yield conversation
        finally:
            conversation.leave()

    def _add(self, new: Iterable[Job], queue: str, overwrite: bool, *, paused: bool = False) -> list[JobRecord]:
        asked_at = self._store.clock.now()
        checked = self._checks.jobs(new)
        with self._store.write() as tx:
            records = jobs.add(tx, checked, asked_at, queue, self._machine, overwrite=overwrite)
            jobs.pause(tx, records if paused else [])
        return records

    @property
    def _checks(self) -> Checks:
        return Checks(self._settings, self._store, self._current_session())

    def _current_session(self) -> str | None:
        """That of the run which is calling, else of the one open inbox, else of the agent whose shell this is."""
        context, inboxes = CURRENT.get(), list(self._inboxes)
        only = inboxes[0].session if len(inboxes) == 1 else None
        return (context and context.session) or only or os.environ.get(SESSION_VARIABLE) or None

    def _conversation(self, session: str, agent: str | None) -> Job:
        return message(self._store.clock.now(), self._checks.session(session, agent), "...")

    def _host_parts(self, origin: Job, audience: Audience | None = None) -> "Parts":
        return self._parts(HOST + new_id(), {}, session_of(origin), audience)

    def _parts(
        self, queue: str, limits: Mapping[str, int | None], session: str | None = None, audience: Audience | None = None
    ) -> "Parts":
        from wakeful.agent.surroundings import Surroundings
        from wakeful.engine.parts import Parts
        from wakeful.engine.sending import open_target
        from wakeful.runners import standard_runners
        from wakeful.tools.desk import RunDesk

        config = [] if isinstance(self._config, Mapping) else [Path(self._config or config_path())]
        desk_for = partial(RunDesk, self._store, self._machine)
        surroundings = Surroundings(
            desk_for, [*config, *self._store.files, *token_files(data_folder())], session, audience
        )
        runners = self._wiring.runners(standard_runners(self._store, surroundings))
        settings = with_concurrency(self._settings, limits)
        return Parts(
            self._store, self._machine, runners, self._wiring.open_target or open_target, settings, queue, session
        )

    @contextmanager
    def _serving(self, engines: Sequence["Engine"], limits: dict[str, int | None]) -> Iterator[None]:
        self._engines.update(dict.fromkeys(engines, limits))
        try:
            yield
        finally:
            for engine in engines:
                del self._engines[engine]

    @contextmanager
    def _own_engine(self) -> Iterator["Background"]:
        """An engine on a queue of its own, which takes on nobody else's work, and delivers before it stops."""
        from wakeful.engine.background import Background

        with Background(self._parts(PRIVATE + new_id(), {})) as own:
            if own.fault:
                raise StoreError(own.fault)
            yield own
            delivered(self._store, own.parts.queue, self._settings.delivery.timeout + WORTH_WAITING)

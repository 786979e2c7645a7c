from datetime import timedelta

from wakeful.engine.events import emit_endings, emit_started
from wakeful.engine.executor import Executor
from wakeful.engine.lease import Lease
from wakeful.engine.parts import Parts
from wakeful.engine.service import AT_ONCE, Service
from wakeful.engine.stopper import Stopper
from wakeful.engine.ticker import Ticker
from wakeful.ledger.claim import Fenced, claim
from wakeful.ledger.finish import Ending
from wakeful.ledger.reap import interrupt
from wakeful.model.run import Outcome, Status
from wakeful.model.settings import Settings
from wakeful.rules.slots import Slots
from wakeful.store import Topic, Transaction


class Dispatcher(Service):
    """Claims as many runs as there are free slots, and starts them."""

    topics = (Topic.RUNS,)

    def __init__(self, parts: Parts, executor: Executor, lease: Lease, ticker: Ticker, stopper: Stopper) -> None:
        super().__init__(parts)
        self._executor, self._lease, self._ticker, self._stopper = executor, lease, ticker, stopper
        # The generation of a claim that raised, and so may or may not have been committed.
        self._in_doubt: str | None = None

    async def run_once(self) -> timedelta | None:
        if self._in_doubt:
            emit_endings(
                await self._parts.write(_end_strays, self._in_doubt, set(self._executor.work), self._parts.settings)
            )
            self._in_doubt = None
        generation, slots = self._lease.current, self._slots()
        if generation is None or slots.free <= 0:
            return None
        self._in_doubt = generation
        try:
            claimed = await self._parts.write(
                claim, generation, self._parts.queue, slots, catch_up=not self._ticker.turns_are_stale()
            )
        except Fenced:
            self._in_doubt = None
            self._lease.wake()
            return None
        self._in_doubt = None
        for run in claimed.runs:
            emit_started(run)
            self._executor.start(run)
            if generation != self._lease.current:
                self._executor.stop(self._executor.work[run.id], Outcome(Status.CANCELLED, "restart"))
        self._stopper.apply()
        return AT_ONCE if claimed.runs else self._parts.until(claimed.again_at)

    def _slots(self) -> Slots:
        limits, work = self._parts.settings.engine, self._executor.work
        agents = sum(w.run.agent for w in work.values())
        return Slots(
            limits.concurrency - len(work),
            limits.agent_concurrency - agents,
            limits.concurrency,
            limits.agent_concurrency,
        )


def _end_strays(tx: Transaction, generation: str, held: set[str], settings: Settings) -> list[Ending]:
    strays = [run for run in tx.runs.running(generation) if run.id not in held]
    return interrupt(tx, strays, "store", "the store failed just as the run was claimed, so it never began", settings)

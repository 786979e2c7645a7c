import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta

from wakeful.engine.events import emit_ended, emit_endings, emit_started
from wakeful.engine.executor import Executor
from wakeful.engine.lease import Lease
from wakeful.engine.parts import Parts
from wakeful.engine.service import AT_ONCE, Service
from wakeful.engine.stopper import Stopper
from wakeful.engine.ticker import Ticker
from wakeful.ledger.claim import Claim, Fenced, claim, claim_turn
from wakeful.ledger.finish import Ending
from wakeful.ledger.reap import interrupt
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
        self._claiming = asyncio.Lock()

    async def run_once(self) -> timedelta | None:
        parts = self._parts
        claims = [await self.take_turn()] if parts.session and not parts.outside else []
        claims.append(await self._claim(self._from_the_queue))
        if any(claimed.runs or claimed.over_budget for claimed in claims):
            return AT_ONCE
        return parts.until(min((claimed.again_at for claimed in claims if claimed.again_at), default=None))

    async def take_turn(self) -> Claim:
        """Starts the hosted session's next turn, if one is due and none is under way."""
        return await self._claim(self._from_the_inbox)

    async def _from_the_queue(self, generation: str) -> Claim:
        parts, slots = self._parts, self._slots()
        if slots.free <= 0:
            return Claim([])
        return await parts.write(
            claim, generation, parts.queue, slots, parts.settings, catch_up=not self._ticker.turns_are_stale()
        )

    async def _from_the_inbox(self, generation: str) -> Claim:
        parts = self._parts
        return await parts.write(
            claim_turn, generation, parts.scope, parts.settings, catch_up=not self._ticker.turns_are_stale()
        )

    async def _claim(self, take: Callable[[str], Awaitable[Claim]]) -> Claim:
        async with self._claiming:
            if self._in_doubt:
                held = set(self._executor.work)
                emit_endings(await self._parts.write(_end_strays, self._in_doubt, held, self._parts.settings))
            self._in_doubt = generation = None if self._stopping else self._lease.current
            if generation is None:
                return Claim([])
            try:
                claimed = await take(generation)
            except Fenced:
                claimed = Claim([])
                self._lease.wake()
            self._in_doubt = None
            for run in claimed.over_budget:
                emit_ended(run)
            for run in claimed.runs:
                emit_started(run)
                self._executor.start(run)
                if generation != self._lease.current:
                    self._executor.stop_for_restart(self._executor.work[run.id])
            self._stopper.apply()
            return claimed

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

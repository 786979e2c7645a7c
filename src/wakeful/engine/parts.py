import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from wakeful.model.context import Runner
from wakeful.model.message import Channel
from wakeful.model.settings import Settings
from wakeful.store import Store, Transaction
from wakeful.system.machine import Machine

P = ParamSpec("P")
T = TypeVar("T")
OpenTarget = Callable[[str, Settings], Awaitable[list[Channel]]]


@dataclass
class Parts:
    """What an engine's services share. They reach the store only through here, so it never blocks the event loop."""

    store: Store
    machine: Machine
    runners: Mapping[str, Runner]
    open_target: OpenTarget
    settings: Settings
    queue: str
    # Not the loop's default pool, which the host application may have filled.
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(16, "wakeful-store"))

    def now(self) -> datetime:
        return self.store.clock.now()

    def until(self, moment: datetime | None) -> timedelta | None:
        return None if moment is None else max(moment - self.now(), timedelta())

    async def read(self, step: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transact(self.store.read, lambda tx: step(tx, *args, **kwargs))

    async def write(self, step: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transact(self.store.write, lambda tx: step(tx, *args, **kwargs))

    async def _transact(
        self, begin: Callable[[], AbstractContextManager[Transaction]], step: Callable[[Transaction], T]
    ) -> T:
        def work() -> T:
            with begin() as tx:
                return step(tx)

        return await self.offload(work)

    async def offload(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.get_running_loop().run_in_executor(self.threads, partial(work, *args, **kwargs))

import asyncio
from collections.abc import Callable
from datetime import timedelta

from wakeful.engine.events import emit_endings
from wakeful.engine.executor import Executor
from wakeful.engine.parts import Parts
from wakeful.engine.service import Service
from wakeful.ledger.batches import batches
from wakeful.ledger.finish import finish

# A run that prints without pause is written this often. An ending never waits.
PROGRESS_SECONDS = 0.1


class Recorder(Service):
    """Stores the progress and the results of runs. While the store is out of order, the executor keeps them."""

    def __init__(self, parts: Parts, on_slots_freed: Callable[[], None]) -> None:
        super().__init__(parts)
        self.executor = Executor(parts, self.wake)
        self._on_slots_freed = on_slots_freed
        self._quiet_until = 0.0

    async def run_once(self) -> timedelta | None:
        elapsed, work = asyncio.get_running_loop().time(), self.executor.work.values()
        if not any(w.outcome for w in work) and elapsed < self._quiet_until:
            return timedelta(seconds=PROGRESS_SECONDS) if any(w.has_news for w in work) else None
        reports = self.executor.take_news()
        try:
            for batch in batches(list(reports)):
                endings = await self._parts.write(finish, batch, self._parts.settings.delivery)
                del reports[: len(batch)]
                self.executor.settle_news(batch, stored=True)
                self._quiet_until = elapsed + PROGRESS_SECONDS
                emit_endings(endings)
                if any(report.outcome for report in batch):
                    self._on_slots_freed()
        finally:
            self.executor.settle_news(reports, stored=False)
        return None

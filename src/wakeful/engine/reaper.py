import asyncio
import logging
from datetime import timedelta

from wakeful.engine.events import emit, emit_endings
from wakeful.engine.parts import Parts
from wakeful.engine.service import Service
from wakeful.ledger.reap import reap
from wakeful.model.generation import Generation
from wakeful.store import Topic

LOOKS_PER_LEASE = 30


class Reaper(Service):
    """Ends the runs whose engine has died, so that none stays `running` for ever."""

    topics = (Topic.GENERATIONS,)

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        # Of each generation elsewhere, its beat and the elapsed time at which we first saw that beat.
        self._watched: dict[str, tuple[int, float]] = {}
        self._last_look = 0.0

    async def run_once(self) -> timedelta | None:
        parts, loop = self._parts, asyncio.get_running_loop()
        pause = parts.settings.engine.lease / LOOKS_PER_LEASE
        own = parts.machine.name, parts.machine.own_process()
        others = [g for g in await parts.read(lambda tx: tx.generations.all()) if (g.machine, g.process) != own]
        dead = [g for g in others if g.machine == parts.machine.name and not parts.machine.is_alive(g.process)]
        dead += await self._silent([g for g in others if g.machine != parts.machine.name], pause)
        for generation in dead:
            settle = parts.settings.engine.settle
            endings = await loop.run_in_executor(parts.threads, reap, parts.store, parts.machine, generation, settle)
            if endings is not None:
                emit("engine.dead", logging.WARNING, generation=generation.id, process=generation.label)
                emit_endings(endings)
        return pause if others else None

    async def _silent(self, elsewhere: list[Generation], pause: timedelta) -> list[Generation]:
        """Those whose beat has stood still for a whole lease in which this engine was awake and could write."""
        if elsewhere:
            # While the store is locked nobody can renew. Taking the lock shows that they could have.
            elsewhere = [
                g for g in await self._parts.write(lambda tx: tx.generations.all()) if g.id in {e.id for e in elsewhere}
            ]
        elapsed = asyncio.get_running_loop().time()
        if elapsed - self._last_look > pause.total_seconds() * LOOKS_PER_LEASE / 3:
            self._watched.clear()
        self._last_look = elapsed
        self._watched = {
            g.id: seen if (seen := self._watched.get(g.id)) and seen[0] == g.beat else (g.beat, elapsed)
            for g in elsewhere
        }
        return [
            g for g in elsewhere if elapsed - self._watched[g.id][1] >= (g.expires_at - g.renewed_at).total_seconds()
        ]

from datetime import timedelta

from wakeful.engine.service import Service
from wakeful.store import Topic

LEAD = timedelta(minutes=2)


class Warmer(Service):
    """Has the agent loaded shortly before the first prompt is due. An engine with no prompts never pays for it."""

    topics = (Topic.SCHEDULES,)

    async def run_once(self) -> timedelta | None:
        parts = self._parts
        wait = parts.until(await parts.read(lambda tx: tx.jobs.next_prompt_time(parts.queue)))
        if wait is None:
            return None
        if wait > LEAD:
            return wait - LEAD
        await parts.runners["prompt"].prepare()
        self.stop()
        return None

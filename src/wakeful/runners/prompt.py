from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from wakeful.agent.surroundings import Surroundings
from wakeful.model.actions import Prompt
from wakeful.model.context import RunContext, Runner
from wakeful.model.job import Job
from wakeful.model.settings import Settings
from wakeful.store import Store
from wakeful.system.threads import in_thread

if TYPE_CHECKING:
    from wakeful.agent.builtin import BuiltInAgent


class PromptRunner(Runner):
    """Hands prompts to the built-in agent, which takes over a second to import and so is loaded only when needed."""

    def __init__(self, store: Store, surroundings: Surroundings) -> None:
        self._store, self._surroundings = store, surroundings
        self._agent: BuiltInAgent | None = None

    async def run(self, job: Job, context: RunContext) -> str:
        assert isinstance(job.action, Prompt)
        if audience := self._surroundings.audience_of(context):
            audience.turn_began(context._run, job.action)
        return await (await self._loaded()).run(job, context)

    async def preflight(self, job: Job, settings: Settings, *, fetch: bool = False) -> str:
        return await (await self._loaded()).preflight(job, settings, fetch=fetch)

    async def prepare(self) -> None:
        await (await self._loaded()).prepare()

    async def close(self) -> None:
        if self._agent:
            await self._agent.close()

    async def _loaded(self) -> "BuiltInAgent":
        if self._agent is None:
            module = await in_thread(partial(import_module, "wakeful.agent.builtin"), "wakeful-import")
            self._agent = self._agent or module.BuiltInAgent(self._store, self._surroundings)
        return self._agent

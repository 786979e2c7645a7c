"""One turn of the built-in agent: model, auth profile, preflight, turn."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import pydantic_ai
from pydantic_ai import Agent, CallToolsNode
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model

from wakeful.agent.faults import COOL_DOWN, RATE_LIMIT, fault_of
from wakeful.agent.instructions import instructions_for
from wakeful.agent.local import LocalModels
from wakeful.agent.providers import hosted_model, probe
from wakeful.agent.routes import LOCAL, Route, models_for, routes_to
from wakeful.errors import InvalidInput, StoreError
from wakeful.model.actions import Prompt
from wakeful.model.context import RunContext, RunFailed, require_folder
from wakeful.model.job import Job
from wakeful.model.settings import AgentProfile, Settings
from wakeful.store import Store
from wakeful.store.cooldowns import Cooldown
from wakeful.system.threads import in_thread

T = TypeVar("T")

# Its banner would land in the engine's log, and it comes with a daily look at the network for a newer version.
pydantic_ai.BANNER_ENABLED = False

# An empty answer is silence, and no reason to ask again.
TEXT_OR_NOTHING: Any = str | None
CUT_OFF = {"length": "the model's limit of output", "content_filter": "the provider's content filter"}


class BuiltInAgent:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._local = LocalModels()

    async def run(self, job: Job, context: RunContext) -> str:
        assert isinstance(job.action, Prompt)
        agent = _profile(job, context._settings)
        return await self._by_first_route(
            job, agent, context._settings, partial(self._turn, job, agent, context), context.log
        )

    async def preflight(self, job: Job, settings: Settings, *, fetch: bool) -> str:
        """Names the route that a run would take. With `fetch`, a local model is downloaded and loaded now."""

        async def check(route: Route, secrets: set[str]) -> str:
            if route.provider == LOCAL:
                await self._local.check(route.model, fetch=fetch)
            else:
                async with await self._model(route, secrets) as model:
                    await in_thread(partial(probe, model), "wakeful-preflight")
            return str(route)

        return await self._by_first_route(job, _profile(job, settings), settings, check, lambda note: None)

    async def prepare(self) -> None:
        """The providers' own libraries take as long to import as pydantic-ai."""

        def load() -> None:
            import pydantic_ai.models.anthropic
            import pydantic_ai.models.openai  # noqa: F401

        await in_thread(load, "wakeful-import")

    async def close(self) -> None:
        await self._local.close()

    async def _by_first_route(
        self,
        job: Job,
        agent: AgentProfile,
        settings: Settings,
        attempt: Callable[[Route, set[str]], Awaitable[T]],
        note: Callable[[str], None],
    ) -> T:
        assert isinstance(job.action, Prompt)
        faults: list[RunFailed] = []
        secrets: set[str] = set()
        for model in models_for(job.action, agent):
            cooling = await asyncio.to_thread(self._cooling) if agent.auth else {}
            for route in routes_to(model, agent, settings, cooling):
                cooldown = cooling.get(route.auth_name or "")
                try:
                    if cooldown and cooldown.cause == RATE_LIMIT:
                        # Asking again could prolong the limit. A refused key may have been mended, so it is tried last.
                        wait = cooldown.until - self._store.clock.now()
                        raise _Cooling(
                            "cooling down after a rate limit", reason=RATE_LIMIT, passing=True, retry_after=wait
                        )
                    result = await attempt(route, secrets)
                except RunFailed as fault:
                    fault.args = (f"{route}: {_without(secrets, str(fault))}",)
                    faults.append(fault)
                    note(str(fault))
                    if route.auth_name and fault.reason in COOL_DOWN and not isinstance(fault, _Cooling):
                        await asyncio.to_thread(self._cool, route.auth_name, fault)
                    elif fault.reason == "provider":
                        break  # Another key would fare no better.
                else:
                    if cooldown:
                        await asyncio.to_thread(self._cool, cooldown.profile, None)
                    return result
        passing = [fault for fault in faults if fault.passing]
        raise RunFailed(
            "\n".join(map(str, faults)),
            reason=(passing or faults)[0].reason,
            passing=bool(passing),
            retry_after=min((fault.retry_after for fault in passing if fault.retry_after), default=None),
        )

    async def _turn(self, job: Job, profile: AgentProfile, context: RunContext, route: Route, secrets: set[str]) -> str:
        assert isinstance(job.action, Prompt)
        context._model = route.model
        model = await self._model(route, secrets, context.log)
        instructions = instructions_for(job, profile, context, brief=route.provider == LOCAL)
        context.log(instructions, kind="instructions")
        context.log(job.action.text, kind="user")
        # The ledger does the retrying, where it shows and can move on to another key.
        agent = Agent(model, output_type=TEXT_OR_NOTHING, instructions=instructions, model_settings={"max_retries": 0})
        try:
            async with agent, agent.iter(job.action.text) as turn:
                async for step in turn:
                    if isinstance(step, CallToolsNode):
                        _record(step.model_response, context)
        except AgentRunError as error:
            raise fault_of(error, model) from None
        assert turn.result is not None
        answer = str(turn.result.output or "")
        # Whoever reads it must not take a part for the whole.
        cut_by = CUT_OFF.get(turn.result.response.finish_reason or "")
        return f"{answer}\n\n[Cut off by {cut_by}.]" if cut_by else answer

    async def _model(self, route: Route, secrets: set[str], note: Callable[[str], None] = print) -> Model:
        if route.provider == LOCAL:
            return self._local.model(route.model, note)
        return await in_thread(partial(hosted_model, route, secrets), "wakeful-preflight")

    # A store that is out of order is no reason to fail a run, so these two do without it.

    def _cooling(self) -> dict[str, Cooldown]:
        with suppress(StoreError), self._store.read() as tx:
            return tx.cooldowns.active(tx.now)
        return {}

    def _cool(self, profile: str, fault: RunFailed | None) -> None:
        with suppress(StoreError), self._store.write() as tx:
            if fault:
                tx.cooldowns.begin(
                    Cooldown(profile, fault.reason, tx.now + (fault.retry_after or COOL_DOWN[fault.reason]))
                )
            else:
                tx.cooldowns.end(profile)


class _Cooling(RunFailed):
    pass


def _profile(job: Job, settings: Settings) -> AgentProfile:
    assert isinstance(job.action, Prompt)
    try:
        agent = settings.agent(job.action.agent)
    except InvalidInput as error:
        raise RunFailed(str(error), reason="preflight") from None
    require_folder(job.cwd or agent.workspace)
    return agent


def _record(response: ModelResponse, context: RunContext) -> None:
    context.report_usage(input_tokens=response.usage.input_tokens, output_tokens=response.usage.output_tokens)
    if response.text:
        context.log(response.text, kind="assistant")


def _without(secrets: set[str], text: str) -> str:
    """Some providers repeat the key in their refusal."""
    for secret in secrets:
        text = text.replace(secret, "***") if len(secret) > 3 else text
    return text

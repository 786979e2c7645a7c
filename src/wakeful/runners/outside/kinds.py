"""From a prompt job to the outside agent that its profile names. A kind is imported when a job first needs it."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from wakeful.errors import InvalidInput, did_you_mean, quoted
from wakeful.model.actions import Prompt
from wakeful.model.fields import with_provider
from wakeful.model.job import Job
from wakeful.model.profiles import BUILT_IN
from wakeful.model.session_keys import agent_name
from wakeful.model.settings import Settings

if TYPE_CHECKING:
    from wakeful.runners.outside.agent import OutsideAgent

KINDS = {
    "claude": "wakeful.runners.outside.claude:ClaudeCode",
    "codex": "wakeful.runners.outside.codex:Codex",
    "acp": "wakeful.runners.outside.acp:AcpAgent",
}


def outside_agent(job: Job, settings: Settings) -> "OutsideAgent | None":
    """None for the built-in agent. Raises `InvalidInput` where the job asks what its agent cannot do."""
    assert isinstance(job.action, Prompt)
    profile = settings.agent(agent_name(job.action))
    if profile.kind == BUILT_IN:
        if job.action.model:
            with_provider(job.action.model)
        return None
    if profile.kind not in KINDS:
        from wakeful.runners.outside.added import AddedAgent

        return AddedAgent(resolve_name(_added(profile.kind)), job.action, profile, settings)
    kind: type[OutsideAgent] = resolve_name(KINDS[profile.kind])
    return kind(job.action, profile, settings)


def _added(kind: str) -> str:
    from importlib.metadata import entry_points

    added = {point.name: point.value for point in entry_points(group="wakeful.agents")}
    if kind not in added:
        known = [BUILT_IN, *KINDS, *added]
        hint = did_you_mean(kind, known) or f" The kinds are {', '.join(known)}."
        raise InvalidInput(f"there is no kind of agent {quoted(kind)}.{hint}")
    return added[kind]

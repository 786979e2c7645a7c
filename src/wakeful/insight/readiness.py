"""What a job that was just saved will run with, as far as that shows without loading any of it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec

from wakeful.agent.routes import DEFAULT_MODEL, LOCAL, misspelt_provider, models_for
from wakeful.errors import InvalidInput, needs_extra, quoted
from wakeful.model.actions import Call, Prompt, text_of
from wakeful.model.job import Job
from wakeful.model.profiles import BUILT_IN, AgentProfile
from wakeful.model.session_keys import agent_name
from wakeful.model.settings import Settings


def default_models(jobs: Iterable[Job], settings: Settings) -> Iterator[str]:
    """A sentence for each model that the prompts which name none will go to."""
    for prompt, profile in _for_the_built_in_agent(jobs, settings):
        model = models_for(prompt, profile)[0]
        if prompt.model:
            continue
        if profile.model:
            yield f"The default model is {model}, from the config."
        elif os.environ.get("WAKEFUL_MODEL"):
            yield f"The default model is {model}, from WAKEFUL_MODEL, which must be set for `wakeful serve` too."
        else:
            yield (
                f"No default model is configured, so the small {DEFAULT_MODEL} is used. "
                "For another, set `model` under the agent in the config, or give the job a --model."
            )


def doubts(jobs: Iterable[Job], settings: Settings) -> Iterator[str]:
    """What would fail a run. None is a reason to refuse the job, since its engine may be installed elsewhere."""
    for prompt, profile in _for_the_built_in_agent(jobs, settings):
        model = models_for(prompt, profile)[0]
        if doubt := misspelt_provider(model):
            yield doubt
        elif model.startswith(f"{LOCAL}:") and not find_spec("mistralrs"):
            yield needs_extra(model, "local") + ", or name another model"


def _for_the_built_in_agent(jobs: Iterable[Job], settings: Settings) -> Iterator[tuple[Prompt, AgentProfile]]:
    """One for each pair of agent and model."""
    prompts = (job.action for job in jobs if isinstance(job.action, Prompt))
    for prompt in {(agent_name(prompt), prompt.model): prompt for prompt in prompts}.values():
        # A job that is only edited may name an agent of another machine's config.
        with suppress(InvalidInput):
            if (profile := settings.agent(agent_name(prompt))).kind == BUILT_IN:
                yield prompt, profile


def missing_module(job: Job) -> str | None:
    if not isinstance(job.action, Call):
        return None
    module = text_of(job.action).partition(":")[0].partition(".")[0]
    with suppress(ValueError):
        if find_spec(module) or (job.cwd and PathFinder.find_spec(module, [job.cwd])):
            return None
    where = f" or in {job.cwd}" if job.cwd else ""
    return f"there is no module {quoted(module)} beside wakeful{where}: install it, or give its folder as --cwd"

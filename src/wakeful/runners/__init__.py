"""One runner for each kind of action."""

from wakeful.agent.surroundings import Surroundings
from wakeful.model.context import Runner
from wakeful.runners.call import CallRunner
from wakeful.runners.command import CommandRunner
from wakeful.runners.prompt import PromptRunner
from wakeful.runners.reminder import ReminderRunner
from wakeful.store import Store


def standard_runners(store: Store, surroundings: Surroundings) -> dict[str, Runner]:
    return {
        "prompt": PromptRunner(store, surroundings),
        "command": CommandRunner(),
        "call": CallRunner(),
        "reminder": ReminderRunner(),
    }

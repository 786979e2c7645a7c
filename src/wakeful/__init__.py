"""A durable scheduler for AI agents.

Only what this module and its `results`, `testing`, `plugins`, `dropin` and `web` name in `__all__` is public.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wakeful.errors import InvalidInput, JobExists, NotFound, OverBudget, StoreError, WakefulError
    from wakeful.hosting.handover import InboxMessage
    from wakeful.hosting.inbox import Inbox
    from wakeful.insight.events import Event
    from wakeful.insight.subscription import Subscription
    from wakeful.model.actions import Action, Call, Command, Prompt, Reminder
    from wakeful.model.current import RunContext, current_run
    from wakeful.model.delivery import Delivery, DeliveryStatus
    from wakeful.model.job import Job
    from wakeful.model.record import JobRecord, JobState
    from wakeful.model.run import Run, RunStatus, Usage
    from wakeful.scheduler import Scheduler
    from wakeful.schedules import After, At, Cron, Every, Schedule

__all__ = [
    "Action",
    "After",
    "At",
    "Call",
    "Command",
    "Cron",
    "Delivery",
    "DeliveryStatus",
    "Event",
    "Every",
    "Inbox",
    "InboxMessage",
    "InvalidInput",
    "Job",
    "JobExists",
    "JobRecord",
    "JobState",
    "NotFound",
    "OverBudget",
    "Prompt",
    "Reminder",
    "Run",
    "RunContext",
    "RunStatus",
    "Schedule",
    "Scheduler",
    "StoreError",
    "Subscription",
    "Usage",
    "WakefulError",
    "current_run",
]


# In the order to look in, which is from the lightest to import.
_MODULES = (
    *("errors", "schedules", "model.actions", "model.job", "model.run", "model.delivery"),
    *("model.record", "model.current", "scheduler", "insight.subscription", "hosting.inbox"),
)


def __getattr__(name: str) -> Any:
    """A program pays only for what it uses, and a job's function that needs `current_run` loads no database."""
    for module in (import_module(f"wakeful.{each}") for each in _MODULES if name in __all__):
        if hasattr(module, name):
            return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'wakeful' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

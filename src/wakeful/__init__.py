"""A durable scheduler for AI agents.

Only what this and its `testing`, `dropin`, `importers` and `web` name in `__all__` is public.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wakeful.errors import InvalidInput, JobExists, NotFound, StoreError, WakefulError
    from wakeful.hosting.handover import InboxMessage
    from wakeful.hosting.host import Missed
    from wakeful.hosting.inbox import Inbox
    from wakeful.insight.events import Event
    from wakeful.insight.subscription import Subscription
    from wakeful.model.actions import Call, Command, Prompt, Reminder
    from wakeful.model.context import RunContext, current_run
    from wakeful.model.delivery import Delivery
    from wakeful.model.job import Job
    from wakeful.model.record import JobRecord, JobState
    from wakeful.model.run import Run, Status, Usage
    from wakeful.model.session import Session, Turn
    from wakeful.model.spending import Spending
    from wakeful.scheduler import Scheduler
    from wakeful.schedules import After, At, Cron, Every

__all__ = [
    "After",
    "At",
    "Call",
    "Command",
    "Cron",
    "Delivery",
    "Event",
    "Every",
    "Inbox",
    "InboxMessage",
    "InvalidInput",
    "Job",
    "JobExists",
    "JobRecord",
    "JobState",
    "Missed",
    "NotFound",
    "Prompt",
    "Reminder",
    "Run",
    "RunContext",
    "Scheduler",
    "Session",
    "Spending",
    "Status",
    "StoreError",
    "Subscription",
    "Turn",
    "Usage",
    "WakefulError",
    "current_run",
]


# In the order to look in, which is from the lightest to import.
_MODULES = (
    *("errors", "schedules", "model.actions", "model.job", "model.run", "model.delivery", "model.session"),
    *("model.spending", "model.record", "model.context", "scheduler", "insight.subscription", "hosting.inbox"),
)


def __getattr__(name: str) -> Any:
    """A program pays only for what it uses, and a job's function that needs `current_run` loads no database."""
    for module in (import_module(f"wakeful.{each}") for each in _MODULES if name in __all__):
        if hasattr(module, name):
            return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'wakeful' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

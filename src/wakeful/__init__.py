"""A durable scheduler for AI agents.

Only what this and its `testing`, `dropin`, `importers` and `web` name in `__all__` is public.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wakeful.errors import InvalidInput, JobExists, NotFound, StoreError, WakefulError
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

if TYPE_CHECKING:
    from wakeful.hosting.handover import InboxMessage
    from wakeful.hosting.host import Missed
    from wakeful.hosting.inbox import Inbox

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


def __getattr__(name: str) -> Any:
    # These bring in the engine, which managing jobs should not pay for.
    if name in ("Inbox", "InboxMessage", "Missed"):
        return getattr(import_module("wakeful.hosting.inbox"), name)
    raise AttributeError(f"module 'wakeful' has no attribute {name!r}")

"""A durable scheduler for AI agents. What is named here and in `wakeful.testing` is public, and nothing else is."""

from wakeful.errors import InvalidInput, JobExists, NotFound, StoreError, WakefulError
from wakeful.model.actions import Call, Command, Prompt, Reminder
from wakeful.model.context import RunContext, current_run
from wakeful.model.delivery import Delivery
from wakeful.model.job import Job
from wakeful.model.record import JobRecord, JobState
from wakeful.model.run import Run, Status, Usage
from wakeful.scheduler import Scheduler
from wakeful.schedules import At, Cron, Every

__all__ = [
    "At",
    "Call",
    "Command",
    "Cron",
    "Delivery",
    "Every",
    "InvalidInput",
    "Job",
    "JobExists",
    "JobRecord",
    "JobState",
    "NotFound",
    "Prompt",
    "Reminder",
    "Run",
    "RunContext",
    "Scheduler",
    "Status",
    "StoreError",
    "Usage",
    "WakefulError",
    "current_run",
]

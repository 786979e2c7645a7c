"""A scheduler for an agent loop in Claude Code's manner. It needs no daemon and no config."""

from wakeful.dropin.lock import CronLock
from wakeful.dropin.scheduler import CronScheduler
from wakeful.dropin.task import cron_matches

__all__ = ["SCHEDULER", "CronLock", "CronScheduler", "cron_matches"]

SCHEDULER = CronScheduler()

"""Pure time arithmetic: when a schedule fires, and how to say so."""

from wakeful.schedules.at import At
from wakeful.schedules.cron import Cron
from wakeful.schedules.every import Every

Schedule = At | Every | Cron

__all__ = ["At", "Cron", "Every", "Schedule"]

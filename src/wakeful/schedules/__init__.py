"""Pure time arithmetic: when a schedule fires, and how to say so."""

from wakeful.schedules.after import After
from wakeful.schedules.at import At
from wakeful.schedules.cron import Cron
from wakeful.schedules.every import Every

Schedule = At | Every | Cron | After

__all__ = ["After", "At", "Cron", "Every", "Schedule"]

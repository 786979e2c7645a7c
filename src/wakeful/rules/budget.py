"""Which budgets hold for a job, and when each one turns."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from wakeful.errors import quoted
from wakeful.model.budget import Limit, limits_in
from wakeful.model.job import Job
from wakeful.model.settings import BudgetSettings
from wakeful.schedules.moments import moment_in_words
from wakeful.schedules.zones import find_zone, from_wall_clock, local_zone

STORE = "store"
# Sums of small prices are not exact.
_CRUMB = 1e-9


@dataclass(frozen=True, slots=True)
class Cap:
    """One limit, on one account: a job's, an owner's or the store's."""

    account: str
    limit: Limit
    zone: ZoneInfo

    def period(self, moment: datetime) -> tuple[datetime, datetime]:
        """The day or the month that `moment` is in. For a limit on one run, the day."""
        first = moment.astimezone(self.zone).date()
        following = first + timedelta(days=1)
        if self.limit.period == "month":
            first = first.replace(day=1)
            following = (first + timedelta(days=31)).replace(day=1)
        start, end = (from_wall_clock(datetime.combine(day, time()), self.zone) for day in (first, following))
        return start, end

    def is_reached(self, spent: float) -> bool:
        return spent >= self.limit.amount - _CRUMB

    @property
    def is_the_jobs(self) -> bool:
        return self.account.startswith("job:")

    def __str__(self) -> str:
        kind, _, name = self.account.partition(":")
        whose = f"the owner {quoted(name)}'s" if kind == "owner" else f"the {kind}'s"
        return f"{whose} budget of {self.limit}"

    def reached_in_words(self, now: datetime) -> str:
        turns = f" until {moment_in_words(self.period(now)[1], self.zone, now)} ({self.zone.key})"
        return f"{self} is used up{'' if self.limit.period == 'run' else turns}"


def job_account(job_id: str) -> str:
    return f"job:{job_id}"


def shared_accounts(owner: str | None) -> list[str]:
    return [f"owner:{owner}", STORE] if owner else [STORE]


def own_caps(job: Job, job_id: str) -> list[Cap]:
    return [Cap(job_account(job_id), limit, find_zone(job.schedule.tz)) for limit in limits_in(job)]


def shared_zone(settings: BudgetSettings) -> ZoneInfo:
    return find_zone(settings.tz) if settings.tz else local_zone()


def shared_caps(owner: str | None, settings: BudgetSettings) -> list[Cap]:
    budgets = [settings.owners.get(owner, settings.each_owner), settings] if owner else [settings]
    return [
        Cap(account, limit, shared_zone(settings))
        for account, budget in zip(shared_accounts(owner), budgets, strict=True)
        for limit in limits_in(budget)
    ]

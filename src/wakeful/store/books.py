from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import bindparam, func, select

from wakeful.model.spending import Spending
from wakeful.schedules.moments import FIRST
from wakeful.store.tables import spending, told
from wakeful.store.topics import Queries

SLOT = timedelta(minutes=15)

_c = spending.c
_AMOUNTS = [field.name for field in fields(Spending)]
_SUMS = [func.coalesce(func.sum(_c[name]), 0) for name in _AMOUNTS]
_ADD = (
    spending.update()
    .where(*(column == bindparam(f"its_{column.name}") for column in spending.primary_key))
    .values({name: _c[name] + bindparam(f"its_{name}") for name in _AMOUNTS})
)
_SINCE = select(*_SUMS).where(_c.account == bindparam("account"), _c.slot >= bindparam("since"))
_OF_JOBS = _c.account.startswith("job:")


class Books(Queries):
    """What each account has spent, by the quarter of an hour."""

    def add(
        self, account: str, now: datetime, more: Spending, *, job: str = "", model: str = "", owner: str = ""
    ) -> None:
        row = {"account": account, "slot": now - (now - FIRST) % SLOT, "model": model, "owner": owner}
        row |= {name: getattr(more, name) for name in _AMOUNTS}
        if not self._execute(_ADD, {f"its_{name}": value for name, value in row.items()}).rowcount:
            self._execute(spending.insert(), row | {"job": job})

    def since(self, account: str, since: datetime) -> Spending:
        return _sum(self._execute(_SINCE, {"account": account, "since": since}).one())

    def has_paid(self, account: str) -> bool:
        return self._execute(select(_c.slot).where(_c.account == account, _c.requests > 0).limit(1)).first() is not None

    def grouped(
        self, by: Sequence[str], since: datetime, *, account: str | None = None, owner: str | None = None
    ) -> list[tuple[tuple[Any, ...], Spending]]:
        """The jobs' accounts, summed by some of account, job, owner, model and slot."""
        keys = [_c[name] for name in by]
        query = select(*keys, *_SUMS).where(_c.slot >= since, (_c.account == account) if account else _OF_JOBS)
        query = query if owner is None else query.where(_c.owner == owner)
        return [(tuple(row[: len(by)]), _sum(row[len(by) :])) for row in self._execute(query.group_by(*keys))]

    def tell_once(self, key: str, now: datetime) -> bool:
        """False if it has been told already."""
        if self._execute(select(told.c.key).where(told.c.key == key)).first():
            return False
        self._execute(told.insert(), {"key": key, "at": now})
        return True

    def forget(self, before: datetime) -> None:
        self._execute(spending.delete().where(_c.slot < before))
        self._execute(told.delete().where(told.c.at < before))


def _sum(row: Iterable[Any]) -> Spending:
    amounts: dict[str, Any] = {n: float(v) if n == "known_cost" else int(v) for n, v in zip(_AMOUNTS, row, strict=True)}
    return Spending(**amounts)

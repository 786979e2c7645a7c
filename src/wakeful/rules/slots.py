"""Which of the waiting runs an engine starts with the slots that it has free."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple


class Waiting(NamedTuple):
    seq: int
    job_id: str
    not_before: datetime
    agent: bool
    catch_up: bool
    exclusive: bool
    session: str | None
    lock: str | None


@dataclass(frozen=True, slots=True)
class Slots:
    free: int
    free_for_agents: int
    limit: int
    agent_limit: int

    def room(self, *, agent: bool, catch_up: bool) -> int:
        """A catch-up run leaves the last slot for work that is on time, unless there is only one."""
        room = self.free - (catch_up and self.limit > 1)
        return min(room, self.free_for_agents - (catch_up and self.agent_limit > 1)) if agent else room

    def less(self, *, agent: bool) -> "Slots":
        return Slots(self.free - 1, self.free_for_agents - agent, self.limit, self.agent_limit)


def choose(ready: Iterable[Waiting], slots: Slots) -> list[Waiting]:
    """Work that is on time goes first, and otherwise whatever has waited longest."""
    chosen: list[Waiting] = []
    busy: set[tuple[str, str]] = set()
    for run in sorted(ready, key=lambda run: (run.catch_up, run.not_before, run.seq)):
        needs = {"job": run.job_id if run.exclusive else None, "session": run.session, "lock": run.lock}
        if slots.room(agent=run.agent, catch_up=run.catch_up) > 0 and busy.isdisjoint(needs.items()):
            chosen.append(run)
            busy.update((kind, name) for kind, name in (needs | {"job": run.job_id}).items() if name)
            slots = slots.less(agent=run.agent)
    return chosen

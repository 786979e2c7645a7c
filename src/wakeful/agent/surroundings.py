from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from wakeful.model.context import LiveRun
from wakeful.model.tool import Audience, Desk


@dataclass(frozen=True)
class Surroundings:
    """What the facade gives an engine's agents."""

    desk_for: Callable[[LiveRun], Desk]
    # The config and the store.
    own_files: list[Path]
    # The session that the engine hosts, and who watches it.
    session: str | None = None
    audience: Audience | None = None

    def audience_of(self, context: LiveRun) -> Audience | None:
        return self.audience if context.session == self.session else None

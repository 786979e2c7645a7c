"""Temporal as the way from engines to a fleet of workers. Only a run's id goes through it."""

from typing import TYPE_CHECKING

from wakeful.errors import WakefulError

if TYPE_CHECKING:
    from wakeful.temporal.client import TemporalFleet


async def connect_to(address: str) -> "TemporalFleet":
    try:
        from wakeful.temporal.client import TemporalFleet, connect
    except ImportError:
        raise WakefulError('Temporal needs an extra: run `pip install ".[temporal]"` in wakeful\'s folder') from None
    return TemporalFleet(await connect(address))

from datetime import timedelta

from wakeful.errors import StoreError
from wakeful.insight.status import serving
from wakeful.ledger.batches import BATCH
from wakeful.model.record import DEFAULT_QUEUE, Scope
from wakeful.store import Store
from wakeful.system.clock import LONGEST_SLEEP
from wakeful.system.machine import Machine

# Even after its machine has slept, a ticker sees what is due within one of its own sleeps.
STUCK_AFTER: timedelta = LONGEST_SLEEP * 2


def ailments(store: Store, machine: Machine) -> list[str]:
    """What the store shows to be wrong, whichever process has the engine. Names only, so that anybody may be told."""
    try:
        with store.read() as tx:
            engines = [engine for engine in serving(tx, machine) if engine.holds_lease(tx.now)]
            long_due = tx.jobs.due(Scope(DEFAULT_QUEUE), tx.now - STUCK_AFTER, BATCH)
    except StoreError:
        return ["store"]
    if not engines:
        return ["engine"]
    has_had_time = any(tx.now - engine.started_at > STUCK_AFTER for engine in engines)
    return ["ticker"] if has_had_time and any(not record.error for record in long_due) else []

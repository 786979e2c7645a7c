"""The commands on a store as a whole."""

from contextlib import closing
from typing import Annotated

import typer

from wakeful.cli.app import Invocation, app, command, require_store
from wakeful.errors import WakefulError
from wakeful.store import Store
from wakeful.system.clock import Clock
from wakeful.system.machine import Machine

group = typer.Typer(no_args_is_help=True, help="Move a store.")
app.add_typer(group, name="store")


@command("copy", group=group, examples="wakeful store copy ~/.local/share/wakeful/wakeful.db postgresql://db/wakeful")
def copy(
    call: Invocation,
    /,
    source: Annotated[str, typer.Argument(metavar="FROM", help="A path or a postgresql:// URL.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The same, of a store that is new or empty.")],
) -> None:
    """Copy everything in one store to another, and check the copy."""
    require_store(source)
    with closing(Store(source, Clock())) as old:
        with old.read() as tx:
            for engine in (each for each in tx.generations.all() if each.is_alive(Machine(), tx.now)):
                raise WakefulError(
                    f"a scheduler ({engine.label}) is using {old.location}: stop it, or its jobs would run twice"
                )
        with closing(Store(target, Clock())) as new:
            rows = old.copy_to(new)
    said = ", ".join(f"{rows[name]:,} {name}" for name in ("jobs", "runs", "deliveries", "sessions"))
    call.answer(
        lambda: {"from": old.location, "to": new.location, "rows": rows},
        lambda: [
            f"Copied and checked {said}.",
            f"Now set WAKEFUL_STORE to {new.location}, and serve the old store no more.",
        ],
    )

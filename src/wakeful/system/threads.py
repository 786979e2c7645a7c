import asyncio
import contextvars
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

IDLE_SECONDS = 5

# The inboxes of the threads that have nothing to do.
_idle: list["SimpleQueue[Callable[[], None]]"] = []
os.register_at_fork(after_in_child=_idle.clear)


def in_thread(work: Callable[[], T], name: str) -> "asyncio.Future[T]":
    """Runs `work` on a thread of its own. Unlike a pool's, one that hangs holds up neither other work nor the exit."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    future: asyncio.Future[T] = loop.create_future()

    def run() -> None:
        threading.current_thread().name = name
        try:
            settle = partial(future.set_result, context.run(work))
        except StopIteration as error:
            # An asyncio future refuses this one, and would then never be done.
            settle = partial(future.set_exception, RuntimeError(f"it raised {error!r}"))
        except BaseException as error:
            settle = partial(future.set_exception, error)
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(lambda: future.done() or settle())

    try:
        inbox = _idle.pop()
    except IndexError:
        threading.Thread(target=_work_through, args=(inbox := SimpleQueue(),), daemon=True).start()
    inbox.put(run)
    return future


def _work_through(inbox: "SimpleQueue[Callable[[], None]]") -> None:
    while True:
        try:
            inbox.get(timeout=IDLE_SECONDS)()
        except Empty:
            with suppress(ValueError):
                return _idle.remove(inbox)
            # It has been picked just now, and its work is on the way.
        else:
            _idle.append(inbox)

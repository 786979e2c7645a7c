import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

IDLE_SECONDS = 5


def in_thread(work: Callable[[], T], name: str) -> "asyncio.Future[T]":
    """Runs `work` on a thread of its own. Unlike a pool's, one that hangs holds up neither other work nor the exit."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    future: asyncio.Future[T] = loop.create_future()
    results = _RESULTS.get(loop) or _RESULTS.setdefault(loop, _Results())

    def run() -> None:
        threading.current_thread().name = name
        try:
            settle = partial(future.set_result, context.run(work))
        except StopIteration as error:
            # An asyncio future refuses this one, and would then never be done.
            settle = partial(future.set_exception, RuntimeError(f"it raised {error!r}"))
        except BaseException as error:
            settle = partial(future.set_exception, error)
        results.add(future, settle)

    _CREW.give(run)
    return future


class _Crew:
    """Threads that are used again. While work waits, one is always on its way to it, and no more than one.

    So quick work is done in a row with no switch between threads, and slow work gets as many as it needs.
    """

    def __init__(self) -> None:
        self._work: deque[Callable[[], None]] = deque()
        self._called = threading.Condition(threading.Lock())
        self._idle, self._one_is_coming = 0, False

    def give(self, work: Callable[[], None]) -> None:
        with self._called:
            self._work.append(work)
            try:
                self._call_one()
            except RuntimeError:
                self._work.pop()
                raise

    def _call_one(self) -> None:
        if self._work and not self._one_is_coming:
            if self._idle:
                self._called.notify()
            else:
                threading.Thread(target=self._serve, daemon=True).start()
            self._one_is_coming = True

    def _serve(self) -> None:
        with self._called:
            self._one_is_coming = False
        while work := self._next():
            work()
            del work

    def _next(self) -> Callable[[], None] | None:
        with self._called:
            while not self._work:
                self._idle += 1
                was_called = self._called.wait(IDLE_SECONDS)
                self._idle -= 1
                self._one_is_coming = False
                if not (was_called or self._work):
                    return None
            work = self._work.popleft()
            # Where the system has no more threads to give, the rest waits for this one.
            with suppress(RuntimeError):
                self._call_one()
            return work


class _Results:
    """Those for one event loop, which is woken once for as many as have come."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[asyncio.Future[Any], Callable[[], None]]] = deque()
        self._is_woken = False

    def add(self, future: "asyncio.Future[Any]", settle: Callable[[], None]) -> None:
        self._waiting.append((future, settle))
        if not self._is_woken:
            self._is_woken = True
            with suppress(RuntimeError):
                future.get_loop().call_soon_threadsafe(self._settle)

    def _settle(self) -> None:
        self._is_woken = False
        while self._waiting:
            future, settle = self._waiting.popleft()
            if not future.done():
                settle()


_CREW = _Crew()
_RESULTS: WeakKeyDictionary[asyncio.AbstractEventLoop, _Results] = WeakKeyDictionary()
os.register_at_fork(after_in_child=lambda: vars(_CREW).update(vars(_Crew())))

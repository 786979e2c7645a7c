"""An event loop whose time passes only when it is told to."""

import asyncio
import selectors
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any


class VirtualLoop(asyncio.SelectorEventLoop):
    """While real work is under way, such as a command, time passes at its real pace, and `on_real_time` is told."""

    def __init__(self, on_real_time: Callable[[timedelta], None]) -> None:
        self.elapsed = timedelta()
        self._on_real_time = on_real_time
        self._real_work = 0
        self._next_timer: timedelta | None = None
        self._draining = False
        super().__init__(_Selector(self._select))
        # After some months a float cannot tell nanoseconds apart, and a timer that is due would never run.
        self._clock_resolution = 5e-7

    def time(self) -> float:
        return self.elapsed.total_seconds()

    def run_until_idle(self) -> timedelta | None:
        """Does all that can be done at this time, and says how far off the next timer is."""
        self._draining = True
        try:
            while True:
                self._next_timer = timedelta()
                self.run_forever()
                # The loop runs once more after it is told to stop, which may have made more work.
                if not self._ready and self._next_timer != timedelta():  # type: ignore[attr-defined]
                    return self._next_timer
        finally:
            self._draining = False

    @contextmanager
    def real_work(self) -> Iterator[None]:
        self._real_work += 1
        try:
            yield
        finally:
            self._real_work -= 1

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> "asyncio.Future[Any]":  # type: ignore[override]
        """Runs it at once, so that a test takes the same course each time."""
        if self._real_work:
            future = super().run_in_executor(executor, func, *args)
            self._real_work += 1
            future.add_done_callback(self._thread_ended)
            return future
        future = self.create_future()
        self.call_soon(_complete, future, lambda: func(*args))
        return future

    def _thread_ended(self, _: object) -> None:
        self._real_work -= 1

    def _select(self, select: Callable[[float | None], list[Any]], timeout: float | None) -> list[Any]:
        if timeout != 0 and (self._real_work or not self._draining):
            began = time.monotonic()
            events = select(timeout)
            passed = timedelta(seconds=time.monotonic() - began)
            self.elapsed += passed
            self._on_real_time(passed)
            return events
        events = select(0)
        if timeout != 0 and not events:
            self._next_timer = None if timeout is None else max(timedelta(seconds=timeout), timedelta.resolution)
            self.stop()
        return events


def _complete(future: "asyncio.Future[Any]", work: Callable[[], Any]) -> None:
    if not future.cancelled():
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)


class _Selector(selectors.DefaultSelector):
    def __init__(self, around: Callable[[Callable[[float | None], list[Any]], float | None], list[Any]]) -> None:
        super().__init__()
        self._around = around

    def select(self, timeout: float | None = None) -> list[Any]:
        return self._around(super().select, timeout)

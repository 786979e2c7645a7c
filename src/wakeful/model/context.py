"""What a runner is given, and how it answers."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import timedelta
from pathlib import Path
from typing import Any

from wakeful.errors import WakefulError
from wakeful.model.job import Job
from wakeful.model.output import Output, Transcript, storable
from wakeful.model.run import LedgerRun, Progress, Usage
from wakeful.model.session import Brief, Line
from wakeful.model.settings import Settings
from wakeful.system.machine import Process

MOST_REFUSALS = 20
LONGEST_REFUSAL = 500


class RunContext:
    """The run under way: its facts, its cancel flag, and ways to put things on its record. Any thread may use it."""

    def __init__(self, run: LedgerRun, settings: Settings, on_progress: Callable[[], None]) -> None:
        self.job = run.job
        self.job_id = run.job_id
        self.run_id = run.id
        self.scheduled_for = run.scheduled_for
        self.started_at = run.started_at or run.scheduled_for
        self.attempt = run.attempt
        self.session = run.session
        self._run, self._brief = run, run.brief or Brief()
        self._settings = settings
        self._on_progress = on_progress
        self._stop = threading.Event()
        self._lock = threading.Lock()
        self._transcript = Transcript()
        # What it has printed so far, which is its output should it fail or be stopped.
        self._printed: Output | None = None
        self._model: str | None = None
        self._usage: Usage | None = None
        self._leader: Process | None = None
        self._refusals: tuple[str, ...] = ()
        self._worktree: Mapping[str, str] | None = None
        self._repository: Path | None = None
        self._lines: tuple[Line, ...] = ()
        self._resume: Mapping[str, Any] | None = None
        self._checklist: str | None = None
        # What the run's earlier stages have for the agent, as (what it is, the text).
        self._data: list[tuple[str, str]] = []
        # What the agent said as it ended its job.
        self._summary: str | None = None
        self._has_processes = False
        # Some of its work could not be stopped.
        self._abandoned = False
        # Told to stop, it has either seen the flag or gone on to its end unaware.
        self._saw_stop = self._ran_its_course = False

    @property
    def cancelled(self) -> bool:
        """True once the run has timed out or been told to stop."""
        return self.wait_cancelled(0)

    def wait_cancelled(self, timeout: float | None = None) -> bool:
        """Sleeps for up to `timeout` seconds, but no longer than until the run is told to stop. Gives `cancelled`."""
        if stopped := self._stop.wait(timeout):
            self._saw_stop = True
        return stopped

    def report_usage(
        self, *, input_tokens: int = 0, output_tokens: int = 0, requests: int = 1, model: str | None = None
    ) -> None:
        """Adds to the run's usage, which is stored at once, so that a crash does not hide it."""
        more = Usage(requests=int(requests), input_tokens=int(input_tokens), output_tokens=int(output_tokens))
        with self._lock:
            self._usage = (self._usage or Usage()) + more
            self._model = storable(str(model)) if model else self._model
        self._on_progress()

    def log(self, text: str, *, kind: str = "note") -> None:
        """Adds to what `wakeful logs` shows."""
        self._transcript.add(storable(str(kind)), str(text))
        self._on_progress()

    def _progress(self) -> Progress:
        log, refusals = self._transcript.unstored(), self._refusals or None
        return Progress(
            self._model, self._usage, self._leader, log, refusals, self._worktree, self._lines, self._resume
        )

    def _refused(self, call: str) -> None:
        self._refusals = tuple(dict.fromkeys([*self._refusals, storable(call)[:LONGEST_REFUSAL]]))[:MOST_REFUSALS]
        self._on_progress()


class RunFailed(WakefulError):
    """Fails a run with this message and `reason`, and no traceback."""

    def __init__(
        self, message: str, *, reason: str = "error", passing: bool = False, retry_after: timedelta | None = None
    ) -> None:
        super().__init__(message)
        self.reason, self.passing, self.retry_after = reason, passing, retry_after


class RunSkipped(Exception):
    """Ends a run as skipped for this reason, where it finds that it has nothing to do."""


def require_folder(folder: str | None) -> None:
    if folder and not Path(folder).expanduser().is_dir():
        raise RunFailed(f"the folder {folder} does not exist: make it, or name another", reason="preflight")


class Runner(ABC):
    """Carries out one kind of action."""

    @abstractmethod
    async def run(self, job: Job, context: RunContext) -> str | None:
        """Gives the output, or raises. It is cancelled to be stopped, and must not end before its work has."""

    async def prepare(self) -> None:  # noqa: B027 (optional)
        """Loads whatever would make the first run late."""

    async def close(self) -> None:  # noqa: B027 (optional)
        """Gives back what it holds, as the engine stops."""


CURRENT: ContextVar[RunContext | None] = ContextVar("wakeful_run", default=None)


def current_run() -> RunContext:
    """The run that called this function."""
    context = CURRENT.get()
    if context is None:
        raise WakefulError("there is no current run: call current_run() from a function that a job calls")
    return context

"""What a runner is given, and how it answers."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from wakeful.errors import InvalidInput, StoreError, WakefulError
from wakeful.model.budget import Allowance
from wakeful.model.job import Job
from wakeful.model.output import Output, Transcript, storable
from wakeful.model.prices import cost_of
from wakeful.model.run import Charge, LedgerRun, Progress, Usage
from wakeful.model.session import Brief, Line
from wakeful.model.settings import Settings
from wakeful.system.machine import Process
from wakeful.system.paths import expanded

MOST_REFUSALS = 20
LONGEST_REFUSAL = 500
_NO_BRIEF = Brief()


# Books what the run has spent and says what it may still. With a guess at a request, that is about to be sent.
Meter = Callable[[Progress, Usage | None], Allowance]


class RunContext:
    """The run under way: its facts, its cancel flag, and ways to put things on its record. Any thread may use it."""

    def __init__(self, run: LedgerRun, settings: Settings, on_progress: Callable[[], None], meter: Meter) -> None:
        self.job = run.job
        self.job_id = run.job_id
        self.run_id = run.id
        self.scheduled_for = run.scheduled_for
        self.started_at = run.started_at or run.scheduled_for
        self.attempt = run.attempt
        self.session = run.session
        self._run, self._brief = run, run.brief or _NO_BRIEF
        # What the job that this one follows answered, and what this one's gate printed.
        self.parent_output = self._brief.parent[2] if self._brief.parent else None
        self.gate_output: str | None = None
        self._meter = meter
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
        self._lines: tuple[Line, ...] = ()
        self._resume: Mapping[str, Any] | None = None
        self._checklist: str | None = None
        self._gate_digest: str | None = None
        self._charges: list[Charge] = []
        self._over_budget: str | None = None
        # What the agent said as it ended its job.
        self._summary: str | None = None
        # Why it has no answer, although it ended ok.
        self._reason: str | None = None
        self._has_processes = False
        # Some of its work could not be stopped.
        self._abandoned = False
        # Told to stop, it has either seen the flag or gone on to its end unaware.
        self._saw_stop = self._ran_its_course = False

    @property
    def cancelled(self) -> bool:
        """True once the run has timed out, used up a budget or been told to stop."""
        return self.wait_cancelled(0) or self._over_budget is not None

    def wait_cancelled(self, timeout: float | None = None) -> bool:
        """Sleeps for up to `timeout` seconds, but no longer than until the run is told to stop. Gives `cancelled`."""
        if stopped := self._stop.wait(timeout):
            self._saw_stop = True
        return stopped

    def report_usage(
        self,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        requests: int = 1,
        model: str | None = None,
        cost: float | None = None,
    ) -> None:
        """Adds to the run's usage, which is stored at once. With no `cost`, the model's price is used.

        The report that uses up a budget sets `cancelled`. Any after that is stored too, and then raises.
        """
        was_over, model = self._over_budget, storable(str(model)) if model else self._model
        tokens = {"input_tokens": int(input_tokens), "output_tokens": int(output_tokens)}
        if not all(0 <= number < 10**12 for number in (*tokens.values(), requests, cost or 0)):
            raise InvalidInput("usage must be given in numbers that are 0 or more")
        if cost is None and model:
            cost = cost_of(model, self._settings, *tokens.values())
        self._charge(model, Usage(requests=int(requests), **tokens, cost=None if cost is None else float(cost)))
        self._over_budget = self._allowance().spent if self._brief.metered else None
        if was_over:
            raise OverBudget(was_over)

    def _charge(self, model: str | None, usage: Usage) -> None:
        with self._lock:
            self._usage, self._model = (self._usage or Usage()) + usage, model
            self._charges.append(Charge(model, usage))
        self._on_progress()

    def _allowance(self, asking: Usage | None = None) -> Allowance:
        """Blocks. Whatever would spend calls this first, and again once it has spent."""
        try:
            return self._meter(self._progress(), asking)
        except StoreError as error:
            if asking and self._brief.metered:
                raise RunFailed(f"its budget cannot be checked: {error}", reason="store", passing=True) from None
            return Allowance()

    def log(self, text: str, *, kind: str = "note") -> None:
        """Adds to what `wakeful logs` shows."""
        self._transcript.add(storable(str(kind)), str(text))
        self._on_progress()

    def _progress(self) -> Progress:
        with self._lock:
            usage, charges = self._usage, tuple(self._charges)
        return Progress(
            self._model,
            usage,
            self._leader,
            self._transcript.unstored(),
            refusals=self._refusals or None,
            worktree=self._worktree,
            lines=self._lines,
            resume=self._resume,
            charges=charges,
            gate_digest=self._gate_digest,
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


class OverBudget(WakefulError):
    """Ends a run as cancelled, with the reason `budget`."""


class RunSkipped(Exception):
    """Ends a run as skipped, where it finds that it has nothing to do."""

    def __init__(self, reason: str, remark: str | None = None) -> None:
        self.reason, self.remark = reason, remark


def require_folder(folder: str | None) -> None:
    if folder and not expanded(folder).is_dir():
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

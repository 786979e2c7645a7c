import asyncio
import inspect
import json
import pkgutil
import sys
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from importlib.machinery import PathFinder
from typing import Any, TypeVar

from wakeful.errors import quoted
from wakeful.model.actions import Call
from wakeful.model.context import CURRENT, LiveRun, RunFailed, Runner
from wakeful.model.job import Job
from wakeful.system.threads import in_thread

T = TypeVar("T")
# The jobs' folders that have been put on the path.
_FOLDERS: list[str] = []


class CallRunner(Runner):
    """Awaits a coroutine function on the engine's loop, and calls any other function on a thread."""

    def __init__(self) -> None:
        self._functions: dict[tuple[str, str | None], Callable[..., Any]] = {}

    async def run(self, job: Job, context: LiveRun) -> str | None:
        assert isinstance(job.action, Call)
        CURRENT.set(context)
        key = str(job.action.function), job.cwd
        if key not in self._functions:
            # The first import may be slow.
            self._functions[key] = await in_thread(partial(_find, *key), "wakeful-import")
        function = self._functions[key]
        # The job is shared with other runs, so the function gets its own arguments to change.
        call = partial(
            function, *map(deepcopy, job.action.args), **{k: deepcopy(v) for k, v in job.action.kwargs.items()}
        )
        result = call() if inspect.iscoroutinefunction(function) else await _on_thread(call, context)
        if inspect.isawaitable(result):
            result = await result
        if result is None or isinstance(result, str):
            return result
        try:
            return json.dumps(result, ensure_ascii=False, default=str)
        except (TypeError, ValueError):
            return repr(result)


def _find(name: str, folder: str | None) -> Callable[..., Any]:
    if folder and folder not in sys.path:
        sys.path.append(folder)
        _FOLDERS.append(folder)
    if folder:
        _refuse_a_namesake(name.partition(":")[0].partition(".")[0], folder)
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise RunFailed(
            f"{quoted(name)} cannot be imported: {error}. Install it beside wakeful, or put it in the job's folder.",
            reason="preflight",
        ) from error
    return function


def _refuse_a_namesake(module: str, folder: str) -> None:
    """Python keeps one module of a name, so the job would run another job's code."""
    own, first = PathFinder.find_spec(module, [folder]), PathFinder.find_spec(module, _FOLDERS)
    if folder in _FOLDERS and own and own.origin and first and first.origin != own.origin:
        raise RunFailed(
            f"{own.origin} has the same name as another job's {first.origin}, and an engine can import only one: "
            "rename either.",
            reason="preflight",
        )


async def _on_thread(work: Callable[[], T], context: LiveRun) -> T:
    thread = in_thread(work, "wakeful-call")
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        # A thread cannot be stopped. It has its flag, and the run lasts until it ends or the engine abandons it.
        with suppress(Exception, SystemExit):
            result = await thread
            context.ran_its_course = not context.saw_stop and not inspect.isawaitable(result)
            return result
        raise

import asyncio
import inspect
import json
import os
import pkgutil
import sys
import threading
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
_FOLDERS: set[str] = set()
_PATH_LOCK = threading.Lock()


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
    others = _put_on_the_path(folder and os.path.realpath(folder))
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise RunFailed(
            f"{quoted(name)} cannot be imported: {error}. Install it beside wakeful, or put it in the job's folder.",
            reason="preflight",
        ) from error
    module = name.partition(":")[0].partition(".")[0]
    file = getattr(sys.modules[module], "__file__", None)
    if file and any((found := PathFinder.find_spec(module, [other])) and found.origin == file for other in others):
        raise RunFailed(
            f"{quoted(module)} is {file} in this engine, from another job's folder. "
            "Give this job that folder, or its own module another name.",
            reason="preflight",
        )
    return function


def _put_on_the_path(folder: str | None) -> list[str]:
    """Behind what is installed, and before the other jobs' folders, which it gives."""
    with _PATH_LOCK:
        others = [each for each in sys.path if each in _FOLDERS and each != folder]
        if folder and (folder in _FOLDERS or folder not in sys.path):
            _FOLDERS.add(folder)
            sys.path[:] = [*(each for each in sys.path if each not in _FOLDERS), folder, *others]
    return others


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

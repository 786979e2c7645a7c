"""Runs one program for a run, and leaves nothing of it behind."""

import asyncio
import codecs
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from wakeful.model.context import LiveRun
from wakeful.model.session_keys import SESSION_VARIABLE
from wakeful.schedules.moments import iso
from wakeful.system.machine import Process, birth_of
from wakeful.system.processes import RUN_MARK, signal_group, stop_processes
from wakeful.system.threads import in_thread

T = TypeVar("T")
# Is given the stream, stdout or stderr, and a piece of what came on it.
OnOutput = Callable[[str, str], None]

# How long what a program leaves in the background, such as a `tee`, has to finish writing.
LAST_WORDS_SECONDS = 1


def facts_of(context: LiveRun) -> dict[str, str]:
    return {
        "WAKEFUL_JOB": context.job,
        RUN_MARK: context.run_id,
        "WAKEFUL_SCHEDULED_FOR": iso(context.scheduled_for) or "",
        "WAKEFUL_ATTEMPT": str(context.attempt),
        SESSION_VARIABLE: context.session or "",
    }


async def run_process(
    arguments: Sequence[str],
    context: LiveRun,
    on_output: OnOutput,
    *,
    cwd: str | None,
    env: Mapping[str, str],
    stdin: bytes | None = None,
    is_the_run: bool = False,
) -> int:
    """Gives its exit code. If it `is_the_run` and fails, whatever else the run has started is stopped too."""
    child, context.has_processes = _Child(context, on_output), True
    start = asyncio.get_running_loop().subprocess_exec(
        lambda: child,
        *arguments,
        stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
        cwd=cwd,
        env={**env, **facts_of(context), **({"PWD": cwd} if cwd else {})},
        start_new_session=True,
    )
    # Neither the start nor the clean-up may be cut short, or a process could be left behind.
    transport, _ = await uninterrupted(asyncio.ensure_future(start))
    code = None
    try:
        if isinstance(pipe := transport.get_pipe_transport(0), asyncio.WriteTransport):
            pipe.write(stdin or b"")
            pipe.write_eof()
        if not context.stop.is_set():
            code = await child.wait()
    finally:
        everything = context.stop.is_set() or (is_the_run and code != 0)
        await uninterrupted(asyncio.ensure_future(child.clean_up(everything=everything)))
        transport.close()
    # A cancel that came during the clean-up was held back.
    if code is None or (context.stop.is_set() and not is_the_run):
        raise asyncio.CancelledError
    return code


async def stop_strays(context: LiveRun, groups: set[int], *, everything: bool = True) -> None:
    stop = partial(stop_processes, {context.run_id} if everything else set(), groups, context.settings.engine.settle)
    if not await uninterrupted(in_thread(stop, "wakeful-stop")):
        context.abandoned = True


def exit_in_words(code: int) -> str:
    return f"exit code {code}" if code >= 0 else f"killed by signal {-code} ({signal.strsignal(-code)})"


async def uninterrupted(work: "asyncio.Future[T]") -> T:
    while not work.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([work])
    return work.result()


class _Child(asyncio.SubprocessProtocol):
    """Tells the program's exit apart from the closing of its pipes, which a background process can hold open."""

    def __init__(self, context: LiveRun, on_output: OnOutput) -> None:
        self._context, self._on_output = context, on_output
        self._decoders = {fd: codecs.getincrementaldecoder("utf-8")("replace") for fd in (1, 2)}
        self._exited, self._closed = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport
        if birth := birth_of(transport.get_pid()):
            self._context.leader = Process(transport.get_pid(), birth)
            self._context.on_progress()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._pass_on(fd, self._decoders[fd].decode(data))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd in self._decoders:
            self._pass_on(fd, self._decoders[fd].decode(b"", final=True))

    def _pass_on(self, fd: int, text: str) -> None:
        if text:
            self._on_output("stdout" if fd == 1 else "stderr", text)

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    async def wait(self) -> int | None:
        await self._exited.wait()
        await self._last_words()
        return self._transport.get_returncode()

    async def clean_up(self, *, everything: bool) -> None:
        """Short of `everything`, it may leave a daemon in a session of its own."""
        group = self._transport.get_pid()
        if everything or signal_group(group, 0):
            await stop_strays(self._context, {group}, everything=everything)
            await self._last_words()

    async def _last_words(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.wait(), LAST_WORDS_SECONDS)

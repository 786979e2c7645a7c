import asyncio
import codecs
import os
import signal
import subprocess
from contextlib import suppress
from functools import partial
from typing import TypeVar

from wakeful.model.actions import Command
from wakeful.model.context import RunContext, RunFailed, Runner, require_folder
from wakeful.model.job import Job
from wakeful.model.output import Output
from wakeful.schedules.moments import iso
from wakeful.system.machine import Process, birth_of
from wakeful.system.processes import RUN_MARK, signal_group, stop_processes
from wakeful.system.threads import in_thread

T = TypeVar("T")

# How long what the shell leaves in the background, such as a `tee`, has to finish writing.
LAST_WORDS_SECONDS = 1
STDERR_IN_ERROR = 2000


class CommandRunner(Runner):
    async def run(self, job: Job, context: RunContext) -> str:
        assert isinstance(job.action, Command)
        require_folder(job.cwd)
        facts = {
            "WAKEFUL_JOB": context.job,
            RUN_MARK: context.run_id,
            "WAKEFUL_SCHEDULED_FOR": iso(context.scheduled_for) or "",
            "WAKEFUL_ATTEMPT": str(context.attempt),
        }
        shell = _Shell(context)
        start = asyncio.get_running_loop().subprocess_exec(
            lambda: shell,
            *("/bin/sh", "-c", "--", job.action.shell),
            stdin=subprocess.DEVNULL,
            cwd=job.cwd,
            env=os.environ | facts | ({"PWD": job.cwd} if job.cwd else {}),
            start_new_session=True,
        )
        # Neither the start nor the clean-up may be cut short, or a process could be left behind.
        transport, _ = await _uninterrupted(asyncio.ensure_future(start))
        code = None
        try:
            if not context.cancelled:
                code = await shell.wait()
        finally:
            await _uninterrupted(asyncio.ensure_future(shell.clean_up(succeeded=code == 0)))
            transport.close()
        if code == 0:
            return str(shell.stdout)
        if code is None:
            raise asyncio.CancelledError
        cause = f"exit code {code}" if code > 0 else f"killed by signal {-code} ({signal.strsignal(-code)})"
        raise RunFailed(f"{cause}: {shell.stderr.strip()}" if shell.stderr.strip() else cause, reason="exit_code")


class _Shell(asyncio.SubprocessProtocol):
    """Tells the shell's exit apart from the closing of its pipes, which a background process can hold open."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.stdout = context._printed = Output()
        self.stderr = ""
        self._decoders = {fd: codecs.getincrementaldecoder("utf-8")("replace") for fd in (1, 2)}
        self._exited, self._closed = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport
        if birth := birth_of(transport.get_pid()):
            self._context._leader = Process(transport.get_pid(), birth)
            self._context._on_progress()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        text = self._decoders[fd].decode(data)
        if fd == 1:
            self.stdout.add(data)
        else:
            self.stderr = (self.stderr + text)[-STDERR_IN_ERROR:]
        self._context.log(text, kind="stdout" if fd == 1 else "stderr")

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    async def wait(self) -> int | None:
        await self._exited.wait()
        await self._last_words()
        return self._transport.get_returncode()

    async def clean_up(self, *, succeeded: bool) -> None:
        """A command that succeeds may leave a daemon in a session of its own. Nothing else outlives a run."""
        group = self._transport.get_pid()
        if succeeded and not signal_group(group, 0):
            return
        marks = set() if succeeded else {self._context.run_id}
        stop = partial(stop_processes, marks, {group}, self._context._settings.engine.settle)
        if not await in_thread(stop, "wakeful-stop"):
            self._context._abandoned = True
        await self._last_words()

    async def _last_words(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.wait(), LAST_WORDS_SECONDS)


async def _uninterrupted(work: "asyncio.Future[T]") -> T:
    while not work.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([work])
    return work.result()

import asyncio
import os
import shlex
import shutil
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from pydantic import Field

from wakeful.agent.toolbox.bench import LONGEST_RESULT, Bench, tool
from wakeful.errors import StoreError
from wakeful.model.home import data_folder
from wakeful.model.output import Output, clipped
from wakeful.model.run import OPEN, RunStatus
from wakeful.model.tool import Arguments, Tool
from wakeful.system.threads import in_thread
from wakeful.workspace.confinement import environment_for, hidden_variables, sandbox_for
from wakeful.workspace.folders import made
from wakeful.workspace.process import exit_in_words, run_process, stop_strays, uninterrupted

OUTPUT_KEPT = timedelta(days=7)
LOOK_SECONDS = 0.1
_COMMAND = Field(min_length=1, max_length=25_000, description="The shell command. It runs in the workspace.")


class Bash(Arguments):
    """Run a shell command and wait for its output. It has no input, and nothing of it goes on afterwards."""

    tool, example = "bash", {"command": "git status"}
    command: str = _COMMAND
    timeout_seconds: float = Field(120, gt=0, le=3600, description="Stop it after this long.")


class BackgroundRun(Arguments):
    """Start a long shell command, and get its id at once. Its output goes to a file."""

    tool, example = "background_run", {"command": "make test"}
    command: str = _COMMAND
    timeout_seconds: float = Field(3600, ge=1, le=86_400, description="Stop it after this long.")


class BackgroundOutput(Arguments):
    """See whether a background command has ended, and the end of what it has printed."""

    tool, example = "background_output", {"id": "3f9c0a1b2c3d4e5f", "wait_seconds": 60}
    id: str = Field(description="The id that background_run gave.")
    wait_seconds: float = Field(0, ge=0, le=3600, description="Wait up to this long for it to end.")


class ShellTools:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._started: list[str] = []
        # A worktree is judged and a lock is given up when the turn ends, and an isolated run leaves nobody to tell.
        self._outlives_turn = bool(bench.context.session and not (bench.job.worktree or bench.job.lock))

    def tools(self) -> list[Tool]:
        return [tool(Bash, self._bash), tool(BackgroundRun, self._start), tool(BackgroundOutput, self._output)]

    async def close(self, *, succeeded: bool) -> None:
        if self._started and not self._outlives_turn:
            with suppress(StoreError):
                await uninterrupted(in_thread(partial(self._bench.desk.stop_background, self._started), "wakeful-tool"))
        if self._bench.context.has_processes and not succeeded:
            await stop_strays(self._bench.context, set())

    async def _bash(self, call: Bash) -> str:
        bench, output = self._bench, Output()
        arguments, env = await self._permitted(call), environment_for(bench.context.settings, bench.profile)
        try:
            async with asyncio.timeout(call.timeout_seconds):
                code = await run_process(
                    arguments,
                    bench.context,
                    lambda _, text: output.add(text.encode()),
                    cwd=str(bench.workspace),
                    env=env,
                )
            end = f"[{exit_in_words(code)}]" if code else ""
        except TimeoutError:
            end = f"[Stopped after {call.timeout_seconds:g} s. Use background_run for a long command.]"
        return "\n".join(filter(None, [clipped(str(output), LONGEST_RESULT).rstrip("\n"), end])) or "(no output)"

    async def _start(self, call: BackgroundRun) -> str:
        bench, arguments = self._bench, await self._permitted(call)
        folder = made(_outputs())
        for old in folder.iterdir():
            with suppress(OSError):
                if time.time() - old.stat().st_mtime > OUTPUT_KEPT.total_seconds():
                    old.unlink()
        unset = [
            word for name in sorted(hidden_variables(bench.context.settings, bench.profile)) for word in ("-u", name)
        ]
        shell = f'exec {shlex.join(["env", *unset, *arguments])} >{shlex.quote(str(folder))}/"$WAKEFUL_RUN_ID" 2>&1'
        start = partial(bench.desk.start_background, shell, str(bench.workspace), call.timeout_seconds)
        run = await uninterrupted(in_thread(start, "wakeful-tool"))
        self._started.append(run.id)
        if bench.context.stop.is_set():
            raise asyncio.CancelledError
        later = (
            "You will be told when it ends."
            if self._outlives_turn
            else "It is stopped when this turn ends, so wait for it."
        )
        return f"Started as {run.id}, writing to {folder / run.id}. {later}"

    async def _output(self, call: BackgroundOutput) -> str:
        give_up = time.monotonic() + call.wait_seconds
        look = partial(self._bench.desk.background, call.id.strip())
        while (run := await asyncio.to_thread(look)).status in OPEN and time.monotonic() < give_up:  # noqa: ASYNC110 (another process may have it)
            await asyncio.sleep(LOOK_SECONDS)
        going = {
            RunStatus.QUEUED: "It waits for the scheduler to have a free slot.",
            RunStatus.RUNNING: "It has not ended.",
        }
        state = going.get(run.status, f"It has ended: {run.error or run.status}.")
        return f"{state}\n{_tail(_outputs() / run.id)}".rstrip()

    async def _permitted(self, call: Bash | BackgroundRun) -> list[str]:
        bench = self._bench
        await bench.permit(call.tool, call.command)
        made(bench.workspace)
        if not bench.profile.sandbox:
            return [shutil.which("bash") or "/bin/sh", "-c", "--", call.command]
        sandbox = await in_thread(partial(sandbox_for, bench.workspace, bench.profile, bench.private), "wakeful-tool")
        return [*sandbox, shutil.which("bash", path=os.defpath) or "/bin/sh", "-c", "--", call.command]


def _outputs() -> Path:
    return data_folder() / "background"


def _tail(path: Path) -> str:
    with suppress(FileNotFoundError), path.open("rb") as file:
        skipped = file.seek(max(0, path.stat().st_size - LONGEST_RESULT))
        return (f"[... {skipped} bytes before this ...]\n" if skipped else "") + file.read(LONGEST_RESULT).decode(
            errors="replace"
        )
    return ""

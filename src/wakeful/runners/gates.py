"""Cheap commands that decide whether a run has anything to do."""

import asyncio
from hashlib import sha256

from wakeful.model.actions import Prompt
from wakeful.model.context import RunContext, RunFailed, RunSkipped
from wakeful.model.job import Job
from wakeful.model.output import Output
from wakeful.runners.command import ShellFailed, run_shell
from wakeful.workspace.folders import made, workspace_of


async def pass_gates(job: Job, context: RunContext) -> None:
    folder = str(made(workspace_of(job, context._settings))) if isinstance(job.action, Prompt) else job.cwd
    printed = [await _printed_by(job.gate, folder, context)] if job.gate else []
    if job.gate_on_change:
        printed.append(await _printed_by(job.gate_on_change, folder, context))
        context._gate_digest = sha256(job.gate_on_change.encode() + printed[-1].digest()).hexdigest()[:32]
        if context._gate_digest == context._brief.gate_digest:
            raise RunSkipped("gate")
    context.gate_output = "".join(map(str, printed))


async def _printed_by(shell: str, folder: str | None, context: RunContext) -> Output:
    try:
        await run_shell(shell, folder, context, output := Output())
    except ShellFailed as failure:
        if failure.code == 1:
            raise RunSkipped("gate") from None
        raise RunFailed(f"its gate failed with {failure}", reason="gate") from None
    if context._stop.is_set():
        raise asyncio.CancelledError
    return output

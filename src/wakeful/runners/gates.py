"""Cheap commands that decide whether a run has anything to do."""

import asyncio
from hashlib import sha256

from wakeful.model.context import LiveRun, RunFailed, RunSkipped
from wakeful.model.job import Job
from wakeful.model.output import Output
from wakeful.runners.command import ShellFailed, run_shell


async def pass_gates(job: Job, context: LiveRun) -> None:
    folder = job.cwd or job.gate_cwd
    printed = [await _printed_by(job.gate, folder, context)] if job.gate else []
    if job.gate_on_change:
        printed.append(await _printed_by(job.gate_on_change, folder, context, by_its_output=True))
        context.gate_digest = sha256(job.gate_on_change.encode() + printed[-1].digest()).hexdigest()[:32]
        if context.gate_digest == context.brief.gate_digest:
            raise RunSkipped("gate")
    context.gate_output = "".join(map(str, printed))


async def _printed_by(shell: str, folder: str | None, context: LiveRun, *, by_its_output: bool = False) -> Output:
    try:
        await run_shell(shell, folder, context, output := Output())
    except ShellFailed as failure:
        # `grep` that finds nothing is silent, and `cat` that finds no file is not.
        if failure.code == 1 and not (by_its_output and failure.stderr):
            raise RunSkipped("gate", failure.stderr or None) from None
        raise RunFailed(f"its gate failed with {failure}", reason="gate") from None
    if context.stop.is_set():
        raise asyncio.CancelledError
    return output

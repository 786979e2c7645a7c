import os

from wakeful.model.actions import Command
from wakeful.model.context import RunContext, RunFailed, Runner, require_folder
from wakeful.model.job import Job
from wakeful.model.output import Output
from wakeful.workspace.process import exit_in_words, run_process

STDERR_IN_ERROR = 2000


class CommandRunner(Runner):
    async def run(self, job: Job, context: RunContext) -> str:
        assert isinstance(job.action, Command)
        stdout = context._printed = Output()
        await run_shell(job.action.shell, job.cwd, context, stdout)
        return str(stdout)


async def run_shell(shell: str, cwd: str | None, context: RunContext, stdout: Output) -> None:
    """Logs all that it prints, and raises unless it succeeds."""
    require_folder(cwd)
    stderr = ""

    def on_output(stream: str, text: str) -> None:
        nonlocal stderr
        if stream == "stdout":
            stdout.add(text.encode())
        else:
            stderr = (stderr + text)[-STDERR_IN_ERROR:]
        context.log(text, kind=stream)

    arguments = ["/bin/sh", "-c", "--", shell]
    if code := await run_process(arguments, context, on_output, cwd=cwd, env=os.environ, is_the_run=True):
        cause = exit_in_words(code)
        raise RunFailed(f"{cause}: {stderr.strip()}" if stderr.strip() else cause, reason="exit_code")

"""The kinds of agent that outside packages add. Each is a function of an `AgentTask`."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from wakeful.model.actions import Prompt
from wakeful.model.current import RunContext
from wakeful.model.output import Output, clipped
from wakeful.model.profiles import AgentProfile
from wakeful.model.settings import Settings
from wakeful.runners.outside.agent import OutsideAgent
from wakeful.runners.outside.errand import Errand
from wakeful.workspace.process import run_process


class AgentTask:
    """One prompt for a kind of agent that a package has added."""

    def __init__(self, agent: OutsideAgent, errand: Errand) -> None:
        self._agent, self._errand = agent, errand
        # The user message, and a briefing for the system prompt.
        self.text: str = errand.message
        self.instructions: str = errand.briefing
        self.model: str | None = agent.model
        self.cwd: Path = errand.folder
        self.context: RunContext = RunContext(errand.context)

    async def run(self, *arguments: str, stdin: str | None = None) -> str:
        """Runs the profile's `command` with these arguments, and gives what it printed. A bad exit fails the run."""
        errand, printed = self._errand, {"stdout": Output(), "stderr": Output()}

        def on_output(stream: str, text: str) -> None:
            printed[stream].add(text.encode())
            errand.log(text, kind=stream)

        command, given = [*self._agent.command, *arguments], None if stdin is None else stdin.encode()
        if code := await run_process(
            command, errand.context, on_output, cwd=str(self.cwd), env=self._agent.env, stdin=given
        ):
            raise errand.failure(f"it exited with {code}. {clipped(str(printed['stderr']), 1000)}", "exit_code")
        return str(printed["stdout"])


class AddedAgent(OutsideAgent):
    def __init__(
        self, ask: Callable[[AgentTask], Awaitable[str]], prompt: Prompt, profile: AgentProfile, settings: Settings
    ) -> None:
        super().__init__(prompt, profile, settings)
        self._ask = ask

    async def run(self, errand: Errand) -> str:
        errand.said(answer := await self._ask(AgentTask(self, errand)))
        return answer

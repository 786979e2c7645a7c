"""What one turn's tools share: where they work, and what they may do."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from wakeful.errors import InvalidInput, WakefulError
from wakeful.model.actions import Prompt
from wakeful.model.context import LiveRun, RunFailed
from wakeful.model.job import Job
from wakeful.model.profiles import AgentProfile
from wakeful.model.tool import Arguments, Audience, Desk, Tool, ToolResult, tool_error
from wakeful.rules.permissions import decide
from wakeful.system.paths import expanded
from wakeful.workspace.confinement import secrets_in

A = TypeVar("A", bound=Arguments)

LONGEST_RESULT = 30_000


@dataclass
class Bench:
    job: Job
    profile: AgentProfile
    context: LiveRun
    workspace: Path
    desk: Desk
    audience: Audience | None
    own_files: list[Path]

    @cached_property
    def private(self) -> set[Path]:
        """The files that no tool may touch."""
        keys = [expanded(secret.file) for secret in secrets_in(self.context.settings) if secret.file]
        return {path.resolve() for path in (*self.own_files, *keys)}

    async def permit(self, tool: str, subject: str) -> None:
        """Raises unless a rule allows it, or somebody is there who does."""
        assert isinstance(self.job.action, Prompt)
        verdict = decide(
            tool, subject, [*self.profile.allow, *self.job.action.allow], self.profile.deny, str(self.workspace)
        )
        if verdict == "deny":
            raise self.refusal(tool, subject, "a rule denies it")
        if verdict == "ask" and not self.audience:
            raise self.refusal(tool, subject, "no rule allows it, and nobody is there to ask")
        if verdict == "ask" and self.audience and not await self.audience.approve(self.context.row, tool, subject):
            raise self.refusal(tool, subject, "the user did not approve it")

    def refusal(self, tool: str, subject: str, why: str) -> WakefulError:
        self.context.refuse(f"{tool}({subject})")
        return WakefulError(f"refused, since {why}. Do not work around this. If the task needs it, call fail_run.")


def tool(kind: type[A], work: Callable[[A], Awaitable[str]]) -> Tool:
    async def call(given: Mapping[str, Any] | str | None) -> ToolResult:
        try:
            return ToolResult(await work(kind.read(given)))
        except RunFailed:
            raise
        except InvalidInput as error:
            return tool_error(f"Error: {error}\nA valid call: {kind.valid_call()}")
        except (WakefulError, ValueError) as error:
            return tool_error(f"Error: {error}")
        except OSError as error:
            return tool_error(f"Error: {error.strerror}: {error.filename or kind.tool}")

    return Tool(kind.tool, kind.description(), kind.flat_schema(), call)

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from wakeful.model.context import CURRENT, RunContext, Runner
from wakeful.model.job import Job
from wakeful.schedules.durations import parse_duration

Answer = str | Exception | Callable[[str], str | Awaitable[str]]


@dataclass(frozen=True)
class Turn:
    job: str
    prompt: str
    at: datetime
    attempt: int


class FakeAgent(Runner):
    """Gives its answers in order, and the last one from then on.

    An answer is a text, an exception to fail with, or a function or coroutine function of the prompt. Each `takes`
    so much virtual time. `turns` lists what it was asked.
    """

    def __init__(self, *answers: Answer, takes: timedelta | str = timedelta()) -> None:
        self._answers = answers or ("Done.",)
        self._takes = parse_duration(takes)
        self.turns: list[Turn] = []

    async def run(self, job: Job, context: RunContext) -> str:
        CURRENT.set(context)
        prompt = str(next(iter(vars(job.action).values())))
        answer = self._answers[min(len(self.turns), len(self._answers) - 1)]
        self.turns.append(Turn(job.name, prompt, context.started_at, context.attempt))
        await asyncio.sleep(self._takes.total_seconds())
        if isinstance(answer, Exception):
            raise answer
        result = answer if isinstance(answer, str) else answer(prompt)
        return await result if inspect.isawaitable(result) else result

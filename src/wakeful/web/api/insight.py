"""How things stand, and what happens."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Literal

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response, StreamingResponse

from wakeful.errors import WakefulError
from wakeful.system.threads import in_thread
from wakeful.web.api.document import answers
from wakeful.web.api.exchange import one
from wakeful.web.visits import Key, Served

router = APIRouter(tags=["insight"])

# Proxies drop a connection that stays silent.
KEEP_ALIVE_SECONDS = 15


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/status", responses=answers("Object"))
def status(scheduler: Served) -> Response:
    """Whether an engine is alive, and what is waiting or failing."""
    return one(scheduler.status())


@router.get("/jobs/{job}/why", responses=answers("Object"))
def why(scheduler: Served, job: Key, at: str | None = None) -> Response:
    """What happened to the last occurrence, or the one `at` a time, and what holds up the next."""
    return one(scheduler.why(job, at=at))


@router.get("/jobs/{job}/dry-run", responses=answers("Object"))
def dry_run(scheduler: Served, job: Key) -> Response:
    """The prompt, model and targets that a run would have now."""
    return one(scheduler.dry_run(job))


@router.get("/usage", responses=answers(["Object"]))
def usage(
    scheduler: Served,
    job: str | None = None,
    by: Literal["job", "owner", "model", "day"] = "job",
    days: int = 30,
    owner: str | None = None,
) -> Response:
    """The tokens and the cost of the last `days`."""
    sums = scheduler.usage(job, by=by, days=days, owner=owner)
    return JSONResponse([{by: key, **spent.to_json()} for key, spent in sums.items()])


@router.get("/forecast", responses=answers("Object"))
def forecast(scheduler: Served, days: int = 7) -> Response:
    """The coming runs and their likely cost. It plays every job through, so it is slow where there are many."""
    return one(scheduler.forecast(days=days))


@router.get("/events", response_class=EventStream)
async def events(request: Request, scheduler: Served, job: str | None = None) -> Response:
    """Server-sent events, from the first comment on. Each is named by its kind, and its data is JSON."""
    record = None if job is None else await run_in_threadpool(scheduler.get, job)

    async def stream() -> AsyncIterator[str]:
        # The headers have gone, so the only way left to tell of a fault is to end the stream.
        with suppress(WakefulError), await run_in_threadpool(scheduler.events, record) as subscription:
            yield ": listening\n\n"
            spoke_at = time.monotonic()
            while not request.app.state.closing.is_set():
                found = await in_thread(partial(subscription.wait, 1), "wakeful-events")
                if found or time.monotonic() - spoke_at > KEEP_ALIVE_SECONDS:
                    yield "".join(f"event: {e.kind}\ndata: {json.dumps(e.to_json())}\n\n" for e in found) or ":\n\n"
                    spoke_at = time.monotonic()

    return EventStream(stream(), headers={"x-accel-buffering": "no"})

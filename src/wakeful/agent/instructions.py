"""What the agent is told of its situation."""

from datetime import timedelta

from wakeful.model.context import RunContext
from wakeful.model.job import Job
from wakeful.model.settings import AgentProfile
from wakeful.schedules.durations import roughly
from wakeful.schedules.zones import find_zone

NOTICEABLY_LATE = timedelta(minutes=1)


def instructions_for(job: Job, agent: AgentProfile, context: RunContext, *, brief: bool) -> str:
    """A small model takes long instructions for the task, so it gets the `brief` ones."""
    now = context.started_at.astimezone(find_zone(job.schedule.tz))
    time = f"It is {now:%A} {now.isoformat(timespec='minutes')} ({job.schedule.tz})."
    if brief:
        situation = f"You are a helpful assistant. It is {now:%A} {now.day} {now:%B %Y, %H:%M}. Answer briefly."
    else:
        late = context.started_at - context.scheduled_for
        situation = (
            f'You were woken by the scheduled job "{context.job}" (id {context.job_id}). {time} '
            f"This run is {roughly(late) + ' late' if late >= NOTICEABLY_LATE else 'on time'}. "
            "Nobody is there to answer questions, so do the task as well as you can. "
            "Your final message is what the user gets. If there is nothing worth telling them, answer only NO_REPLY."
        )
    return "\n\n".join(filter(None, [situation, agent.instructions]))

from wakeful.model.actions import Reminder
from wakeful.model.context import RunContext, Runner
from wakeful.model.job import Job


class ReminderRunner(Runner):
    async def run(self, job: Job, context: RunContext) -> str:
        assert isinstance(job.action, Reminder)
        return job.action.text

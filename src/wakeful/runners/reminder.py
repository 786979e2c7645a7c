from wakeful.model.actions import Reminder
from wakeful.model.context import LiveRun, Runner
from wakeful.model.job import Job


class ReminderRunner(Runner):
    async def run(self, job: Job, context: LiveRun) -> str:
        assert isinstance(job.action, Reminder)
        return job.action.text

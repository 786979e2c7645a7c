"""Finds the job or run that a user means."""

from wakeful.errors import InvalidInput, NotFound, did_you_mean, quoted
from wakeful.model.record import JobRecord
from wakeful.model.run import LedgerRun, Run
from wakeful.store import Transaction

JobKey = str | JobRecord
RunKey = str | Run


def find_job(tx: Transaction, job: JobKey, *, or_removed: bool = False) -> JobRecord:
    """By name, else by id or a prefix that only one id has."""
    key = _key(job.id if isinstance(job, JobRecord) else job, "a job's name or id")
    found = tx.jobs.find(key, removed=False)
    if or_removed and not (found and found[0].name == key):
        removed = tx.jobs.find(key, removed=True)
        found = [record for record in removed if record.name == key] or found or removed
    if len(found) > 1:
        raise InvalidInput(f"several jobs' ids start with {quoted(key)}: give more of the id, or the name")
    if not found:
        hint = did_you_mean(key, tx.jobs.names(2000)) or " `wakeful list --all` shows the jobs."
        raise NotFound(f"there is no job {quoted(key)}.{hint}")
    return found[0]


def lock_job(tx: Transaction, job: JobKey) -> JobRecord:
    job_id = find_job(tx, job).id
    return tx.jobs.lock([job_id])[job_id]


def find_run(tx: Transaction, run: RunKey) -> LedgerRun:
    key = _key(run.id if isinstance(run, Run) else run, "a run's id")
    found = tx.runs.find(key)
    if len(found) > 1:
        raise InvalidInput(f"several runs' ids start with {quoted(key)}: give more of the id")
    if not found:
        raise NotFound(f"there is no run {quoted(key)}. `wakeful runs` shows their ids.")
    return found[0]


def _key(text: object, wanted: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InvalidInput(f"give {wanted}, not {quoted(text)}")
    return text.strip().encode(errors="replace").decode()

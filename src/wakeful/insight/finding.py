import shlex
from dataclasses import dataclass

from wakeful.model.record import JobRecord


@dataclass(frozen=True)
class Finding:
    """One thing that is so, in plain words, with the command that mends it or tells more."""

    code: str
    text: str
    command: str | None = None


def command_on(record: JobRecord, verb: str, options: str = "") -> str:
    """Ready to paste into a shell, whatever the job is called."""
    return f"wakeful {verb} {record.id if record.name.startswith('-') else shlex.quote(record.name)} {options}".strip()

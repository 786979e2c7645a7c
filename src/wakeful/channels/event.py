"""A message as the JSON that programs read."""

import json

from wakeful.model.message import Kind, Message
from wakeful.schedules.moments import iso

VERSION = 1
TYPES: dict[Kind, str] = {
    "answer": "run.answer",
    "failure": "run.failure",
    "alert": "job.alert",
    "recovery": "job.recovery",
    "test": "channel.test",
}


def event_json(message: Message) -> bytes:
    """One line, and the same at every try."""
    run = None if message.run is None else dict(message.run)
    event = {
        "type": TYPES[message.kind],
        "version": VERSION,
        "timestamp": iso(message.created_at),
        "data": {"id": message.id, "title": message.title, "text": message.text, "run": run},
    }
    return json.dumps(event, separators=(",", ":")).encode()

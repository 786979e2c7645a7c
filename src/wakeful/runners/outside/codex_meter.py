"""Books what Codex spends.

Its events name no model, and give usage only for a turn that completes. Its file of the conversation has both, after
each request. That file's form is not documented, so the events stand in where it gives nothing.
"""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from wakeful.model.prices import cost_of
from wakeful.model.run import Usage
from wakeful.runners.outside.errand import Errand

_KEYS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")


class CodexMeter:
    def __init__(self, errand: Errand, model: str | None, env: Mapping[str, str]) -> None:
        self._errand, self._model = errand, model
        self._folder = Path(env.get("CODEX_HOME") or Path.home() / ".codex", "sessions")
        self._file = self._find(errand.resume["id"]) if errand.resume else None
        self._read_to = self._file.stat().st_size if self._file else 0
        # Of the whole conversation, which is what its events count.
        self._booked: Counter[str] = Counter(errand.resume["usage"] if errand.resume else {})
        self._has_booked = False

    def catch_up(self, thread: str, total: Mapping[str, int] | None = None) -> None:
        self._file = self._file or self._find(thread)
        for line in self._new_lines():
            with suppress(ValueError):
                match json.loads(line):
                    case {"type": "token_usage_record", "payload": {"usage": dict(usage)} as record}:
                        self._book(thread, record.get("model") or self._model, usage)
        if total and not self._has_booked:
            self._book(thread, self._model, {key: max(0, total.get(key, 0) - self._booked[key]) for key in _KEYS})

    def _book(self, thread: str, model: str | None, usage: Mapping[str, int]) -> None:
        context, name = self._errand.context, model and f"openai:{model}"
        used = {key: usage.get(key) or 0 for key in _KEYS}
        inputs, outputs, read, written = used.values()
        cost = cost_of(name, context.settings, inputs, outputs, cache_read=read, cache_write=written) if name else None
        context.charge(name, Usage(requests=1, input_tokens=inputs, output_tokens=outputs, cost=cost))
        self._booked.update(used)
        self._has_booked = True
        self._errand.remember(id=thread, usage=dict(self._booked))

    def _find(self, thread: str) -> Path | None:
        return next(self._folder.glob(f"*/*/*/rollout-*-{thread}.jsonl"), None)

    def _new_lines(self) -> list[bytes]:
        if self._file:
            with suppress(OSError), self._file.open("rb") as file:
                file.seek(self._read_to)
                lines = [line for line in file if line.endswith(b"\n")]
                self._read_to += sum(map(len, lines))
                return lines
        return []

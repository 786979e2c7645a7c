"""Rules that allow or deny an agent a tool, as they are written: `TOOL` or `TOOL(PATTERN)`."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator

from wakeful.errors import InvalidInput, did_you_mean, quoted

MOST_RULES = 200
LONGEST_RULE = 4096
# Claude Code's names for the tools that take a pattern, which mean the same here.
ALIASES = {"Bash": "bash", "Read": "read_file", "Write": "write_file", "Edit": "edit_file"}
_PLAIN = (
    "background_run",
    "background_output",
    "fail_run",
    *(f"cron_{v}" for v in ("create", "list", "delete", "update", "run", "runs", "done")),
)


class Rule(NamedTuple):
    tool: str
    pattern: str | None = None

    def __str__(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"


def parse_rule(text: object) -> Rule:
    found = (
        isinstance(text, str) and len(text) <= LONGEST_RULE and re.fullmatch(r"([\w*-]+)(?:\((.+)\))?", text.strip())
    )
    if not found:
        raise InvalidInput(f'{quoted(text)} is not a rule: write TOOL or TOOL(PATTERN), such as "bash(git log *)"')
    tool, pattern = ALIASES.get(found[1], found[1]), found[2]
    known = [*ALIASES.values(), *_PLAIN]
    # A name with a capital is an outside agent's own tool. A misspelt one of ours would deny nothing.
    if not (tool in known or tool.startswith("mcp__") or "*" in tool or tool[0].isupper()):
        hint = did_you_mean(tool, known) or f" The tools are {', '.join(known)} and mcp__SERVER__TOOL."
        raise InvalidInput(f"there is no tool {quoted(tool)}.{hint}")
    if pattern and not (tool in ALIASES.values() or tool[0].isupper()):
        raise InvalidInput(f"{quoted(tool)} takes no pattern: only {', '.join(ALIASES.values())} do")
    if pattern and tool in ALIASES.values():
        pattern = re.sub(r":\*$", " *", pattern) if tool == "bash" else pattern.removeprefix("./") or "*"
    return Rule(tool, pattern)


def _read_rules(given: Any) -> tuple[str, ...]:
    listed = given if isinstance(given, list | tuple) else [given]
    if len(listed) > MOST_RULES:
        raise InvalidInput(f"has {len(listed)} rules, but the limit is {MOST_RULES}")
    return tuple(dict.fromkeys(str(parse_rule(rule)) for rule in listed))


# A single rule may stand for a list of one.
Rules = Annotated[Sequence[str], PlainValidator(_read_rules)]

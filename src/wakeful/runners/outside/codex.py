"""Codex, as `codex exec`."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from wakeful.model.permissions import Rule
from wakeful.runners.outside.agent import OutsideAgent, covers, is_mcp
from wakeful.runners.outside.codex_meter import CodexMeter
from wakeful.runners.outside.errand import Errand
from wakeful.runners.outside.events import Event, Follower
from wakeful.system.threads import in_thread
from wakeful.workspace.process import uninterrupted

_WRITING = ("write_file", "edit_file")
# Its events give a fault in words only. The codes in its file of the conversation are coarser: an empty account has the
# code of a plan's limit, and a broken stream has none. The words that come first count, since the provider's follow.
# Each has its reason, and whether it may pass.
_FAULTS = (
    (r"status:? 40[13]|log ?in again|sign in again|Missing environment variable", "auth", False),
    (r"Quota exceeded|status:? 402|out of credits|spend cap|To use Codex with your", "billing", False),
    (r"status:? 429|usage limit|rate limit", "rate_limit", True),
    (r"status:? (408|5\d\d)|high demand|at capacity|stream disconnected", "provider", True),
    # For status 400 it gives only the provider's JSON.
    (r"^\{|status:? 4\d\d|$", "provider", False),
)


class Codex(OutsideAgent):
    program, install = "codex", "Install Codex (npm install -g @openai/codex)"
    vendor, key_variables = "openai", ("CODEX_API_KEY", "OPENAI_API_KEY", "CODEX_ACCESS_TOKEN")
    honours = frozenset({"allow", "deny", "auth", "sandbox", "network", "mcp_servers"})

    def check(self) -> None:
        for rule in (*self.allow, *self.deny):
            if is_mcp(rule):
                server, _, tool = rule.tool.removeprefix("mcp__").partition("__")
                if server not in self.profile.mcp_servers or ("*" in tool and tool != "*"):
                    raise self.cannot_follow(rule, "name one of the agent's mcp_servers, or one of its tools in full")
            elif rule.pattern or rule.tool[0].isupper():
                raise self.cannot_follow(
                    rule, "it has a sandbox in place of such rules, so write a bare bash or write_file"
                )
        for rule in self.deny:
            if covers(rule, "read_file"):
                raise self.cannot_follow(rule, "it can always read, so take the rule out")
        references: dict[str, object] = {}
        for config in self.profile.mcp_servers.values():
            for name, value in config.env.items():
                if not isinstance(value, str) and references.setdefault(name, value) != value:
                    raise self.cannot(f"two secrets that are both called {name}", "its MCP servers share their source")

    async def run(self, errand: Errand) -> str:
        config, env = self._configured()
        writes = _covered(self.allow, "bash", *_WRITING) and not _covered(self.deny, *_WRITING)
        # Without --cd, a resumed conversation would work in the folder of its first turn.
        arguments = [*self.command, "exec", "--json", "--skip-git-repo-check", f"--cd={errand.folder}"]
        arguments += [f"--sandbox={'workspace-write' if writes else 'read-only'}"]
        arguments += [f"--model={self.model}"] if self.model else []
        arguments += [f"--config={key}={_toml(value)}" for key, value in config.items()]
        # Its flag for instructions would replace those in the user's own config.
        prompt = f"{errand.briefing}\n\n{errand.message}"
        if errand.resume:
            turn = await self._take_turn(errand, [*arguments, "resume", errand.resume["id"], "-"], env, prompt)
            if turn.thread or "no rollout found" not in turn.follower.stderr:
                return turn.answer()
            errand.start_afresh("Codex no longer has it")
        return (await self._take_turn(errand, [*arguments, "-"], env, prompt)).answer()

    async def _take_turn(self, errand: Errand, arguments: list[str], env: Mapping[str, str], prompt: str) -> "_Turn":
        turn = _Turn(errand, CodexMeter(errand, self.model, env))
        try:
            await turn.follower.follow(arguments, env, prompt)
        finally:
            turn.close()
            # With --ephemeral there would be nothing to delete, but no record of its spending either.
            if turn.thread and not errand.context.session:
                delete = partial(self._delete, turn.thread, in_a_hurry=errand.context.stop.is_set())
                await uninterrupted(in_thread(delete, "wakeful-codex"))
        return turn

    def _delete(self, thread: str, *, in_a_hurry: bool) -> None:
        arguments, seconds = [*self.command, "delete", "--force", thread], 2 if in_a_hurry else 30
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                arguments, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, check=False
            )

    def _configured(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Its settings and its environment. A secret goes in the second, since anyone can read a command line."""
        secrets: dict[str, str] = {}
        config: dict[str, Any] = {
            "approval_policy": "never",
            "sandbox_workspace_write.network_access": self.profile.network,
            **{f"mcp_servers.{name}": dict(self._server(name, secrets)) for name in self.profile.mcp_servers},
        }
        if _covered(self.deny, "bash"):
            config["features.shell_tool"] = False
        if self.auth:
            config["model_provider"] = "wakeful"
            config["model_providers.wakeful"] = {
                "name": "wakeful",
                "base_url": self.auth.base_url or "https://api.openai.com/v1",
                "env_key": self.key_variables[0],
            }
        # Its list of variables to exclude would replace the user's own.
        config |= {f"shell_environment_policy.set.{name}": "" for name in (*self.kept_from_its_shell, *secrets)}
        return config, self.env | secrets

    def _server(self, name: str, secrets: dict[str, str]) -> Iterator[tuple[str, Any]]:
        server, values, prefix = self.profile.mcp_servers[name], self.server_values[name], f"mcp__{name}__"
        if server.url:
            variables = {header: f"WAKEFUL_MCP_HEADER_{len(secrets) + n}" for n, header in enumerate(values)}
            secrets |= {variable: values[header] for header, variable in variables.items()}
            yield from {"url": server.url, "env_http_headers": variables}.items()
        else:
            plain = {key: value for key, value in server.env.items() if isinstance(value, str)}
            secrets |= (hidden := {key: value for key, value in values.items() if key not in plain})
            yield from {"command": server.command[0], "args": server.command[1:]}.items()
            yield from {"env": plain, "env_vars": list(hidden)}.items()

        def tools(rules: list[Rule]) -> list[str]:
            return [rule.tool.removeprefix(prefix) for rule in rules if rule.tool.startswith(prefix)]

        whole = (f"mcp__{name}", f"{prefix}*")
        yield from {"enabled": not _covered(self.deny, *whole), "required": True}.items()
        yield "default_tools_approval_mode", "approve" if _covered(self.allow, *whole) else "prompt"
        yield "tools", {tool: {"approval_mode": "approve"} for tool in tools(self.allow)}
        yield "disabled_tools", tools(self.deny)


class _Turn:
    """Reads the events of one `codex exec`."""

    def __init__(self, errand: Errand, meter: CodexMeter) -> None:
        self._errand, self._meter = errand, meter
        self.follower = Follower(errand, self._on_event)
        self.thread: str | None = None
        self._last_message, self._fault, self._completed = "", "", False

    def answer(self) -> str:
        if self._fault:
            found = [(at.start(), r, p) for words, r, p in _FAULTS if (at := re.search(words, self._fault, re.I))]
            _, reason, passing = min(found, key=lambda match: match[0])
            raise self._errand.failure(self._fault, reason, passing=passing)
        if not self._completed:
            raise self.follower.early_end()
        return self._last_message

    def close(self) -> None:
        if self.thread:
            self._meter.catch_up(self.thread)
        # It has no event for a call that it turns down before it begins.
        for refusal in re.findall(r"tools::router: error=(.*reject.*)", self.follower.stderr):
            self._errand.refused(refusal)

    async def _on_event(self, event: Event) -> None:
        errand = self._errand
        match event:
            case {"type": "thread.started", "thread_id": thread}:
                self.thread = thread
            case {"type": "item.started", "item": item}:
                self._began(item)
            case {"type": "item.completed", "item": item}:
                self._ended(item)
            case {"type": "error", "message": message}:
                errand.note(message)
            case {"type": "turn.failed", "error": {"message": message}}:
                self._fault = message
            case {"type": "turn.completed"}:
                self._completed = True
        if self.thread:
            self._meter.catch_up(self.thread, event.get("usage"))

    def _began(self, item: Event) -> None:
        match item:
            case {"type": "command_execution", "command": command}:
                self._errand.called("shell", command)
            case {"type": "mcp_tool_call", "server": server, "tool": tool}:
                self._errand.called(f"mcp__{server}__{tool}", item.get("arguments"))
            case {"type": kind} if kind not in ("agent_message", "reasoning"):
                self._errand.called(kind, {k: v for k, v in item.items() if k not in ("id", "type", "status")})

    def _ended(self, item: Event) -> None:
        errand = self._errand
        match item:
            case {"type": "agent_message", "text": text}:
                self._last_message = text
                errand.saying(text + "\n")
                errand.said(text)
            case {"type": "command_execution", "aggregated_output": output}:
                errand.got(output + (f"[exit code {item['exit_code']}]" if item.get("exit_code") else ""))
            case {"type": "mcp_tool_call", "error": {"message": message}}:
                errand.got(message)
                if "requires approval" in message:
                    errand.refused(f"mcp__{item['server']}__{item['tool']}")
            case {"type": "mcp_tool_call", "result": {"content": parts}}:
                errand.got("\n".join(part.get("text") or f"[{part.get('type')}]" for part in parts))
            case {"type": "error", "message": message}:
                # Only a warning: the turn goes on.
                errand.log(message, kind="note")


def _covered(rules: list[Rule], *tools: str) -> bool:
    return any(covers(rule, *tools) for rule in rules)


def _toml(value: object) -> str:
    """On one line. JSON's strings, booleans and lists are TOML's too."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)

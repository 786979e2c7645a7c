import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import psutil
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.extension import ClientExtension, NotificationBinding
from mcp.client.stdio import stdio_client
from mcp.types import Implementation
from pydantic import BaseModel


class Pushed(BaseModel):
    content: str
    meta: dict[str, str]


class Channels(ClientExtension):
    identifier = "test.wakeful/channels"

    def __init__(self):
        self.pushed = []

    def notifications(self):
        async def note(params):
            self.pushed.append(params)

        return [NotificationBinding(method="notifications/claude/channel", params_type=Pushed, handler=note)]


class Connected:
    """The SDK's client, with the real command as its server."""

    def __init__(self, portal, name, arguments, folder, env):
        self._portal, self._held, channels = portal, ExitStack(), Channels()
        self._errors = self._held.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        command = ["-m", "wakeful", "mcp", *arguments]
        server = StdioServerParameters(command=sys.executable, args=command, cwd=folder, env=os.environ | env)
        info, before = Implementation(name=name, version="1"), psutil.Process().children()
        client = Client(stdio_client(server, self._errors), client_info=info, extensions=[channels])
        self._held.callback(self._nothing_went_wrong)
        self.client = self._held.enter_context(portal.wrap_async_context_manager(client))
        (self.process,) = (child for child in psutil.Process().children() if child not in before)
        self.pushed, self.close = channels.pushed, self._held.close

    def tools(self):
        return self._portal.call(self.client.list_tools).tools

    def call(self, tool, /, fails=False, **arguments):
        result = self._portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error is fails, result
        reply = json.loads(result.content[0].text)
        return reply | {"said": " ".join(reply.get("notes", []))}

    def prompts(self):
        return [task["prompt"] for task in self.call("cron_list")["tasks"]]

    def _nothing_went_wrong(self):
        self._errors.seek(0)
        assert self._errors.read() == ""


@pytest.fixture(autouse=True)
def sockets(monkeypatch):
    """A temporary folder for each test, with a path that is short enough for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield folder


@pytest.fixture
def connect(tmp_path):
    with start_blocking_portal() as portal, ExitStack() as stack:

        def connect(name, *arguments, project="project", **env):
            (tmp_path / project).mkdir(exist_ok=True)
            connected = Connected(portal, name, arguments, tmp_path / project, env)
            stack.callback(connected.close)
            return connected

        yield connect


@pytest.fixture
def hook():
    """Starts the hook as Claude Code does, with this process in its place."""
    with ExitStack() as stack:

        def start(entrypoint="cli"):
            env = os.environ | {"CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_ENTRYPOINT": entrypoint}
            command = [sys.executable, "-m", "wakeful", "claude-hook"]
            process = stack.enter_context(subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            return process

        yield start

"""What a service manager is told, in its own format."""

import plistlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import ceil
from pathlib import Path

RESTART_SECONDS = 5


@dataclass(frozen=True)
class Program:
    arguments: Sequence[str]
    environment: Mapping[str, str]
    # From SIGTERM until it may be killed.
    time_to_stop: timedelta


def systemd_unit(program: Program) -> str:
    # The colon keeps systemd from taking a dollar sign for a variable.
    command = " ".join(map(_quoted, [":" + program.arguments[0], *program.arguments[1:]]))
    environment = "".join(f"Environment={_quoted(f'{name}={value}')}\n" for name, value in program.environment.items())
    return f"""\
# Written by `wakeful service install`. Keep your own changes in `systemctl --user edit wakeful`.
[Unit]
Description=wakeful, a scheduler for AI agents
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={command}
ExecReload=/bin/sh -c "kill -HUP $MAINPID"
{environment}Restart=always
RestartSec={RESTART_SECONDS}
# The scheduler stops its runs itself, and gives them time to end.
KillMode=mixed
TimeoutStopSec={ceil(program.time_to_stop.total_seconds())}
# One job that runs out of memory must not take the others with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


def launchd_agent(program: Program, label: str, log: Path) -> str:
    return plistlib.dumps(
        {
            "Label": label,
            "ProgramArguments": list(program.arguments),
            "EnvironmentVariables": dict(program.environment),
            "WorkingDirectory": str(Path.home()),
            "RunAtLoad": True,
            "KeepAlive": True,
            "ThrottleInterval": RESTART_SECONDS,
            "ExitTimeOut": ceil(program.time_to_stop.total_seconds()),
            # Or macOS would throttle it, and its timers with it.
            "ProcessType": "Interactive",
            "StandardOutPath": str(log),
            "StandardErrorPath": str(log),
        }
    ).decode()


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'

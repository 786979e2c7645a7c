"""What an agent's shell is kept from: keys always, and with a sandbox all but its workspace."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from pydantic import BaseModel

from wakeful.model.context import RunFailed
from wakeful.model.settings import AgentProfile, Secret, Settings

_KEY_NAMES = re.compile(
    r".*_API_(KEY|TOKEN)|ANTHROPIC_.*TOKEN|CLAUDE_CODE_OAUTH_TOKEN|HF_TOKEN|AWS_BEARER_TOKEN_BEDROCK"
    r"|WAKEFUL_(.*TOKEN|STORE)"
)
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")


def secrets_in(value: object) -> Iterator[Secret]:
    """All that a part of the config refers to."""
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, BaseModel | dict):
        for inner in dict(value).values():
            yield from secrets_in(inner)


def hidden_variables(settings: Settings, profile: AgentProfile) -> set[str]:
    named = {secret.env for secret in secrets_in(settings)}
    return {name for name in os.environ if name in named or _KEY_NAMES.fullmatch(name)} - set(profile.keep_env)


def environment_for(settings: Settings, profile: AgentProfile) -> dict[str, str]:
    hidden = hidden_variables(settings, profile)
    return {name: value for name, value in os.environ.items() if name not in hidden}


def sandbox_for(workspace: Path, profile: AgentProfile, private: Collection[Path], git: Path | None) -> list[str]:
    """What goes before a command to confine it. `git` is the repository's folder, where that is elsewhere."""
    program = shutil.which("bwrap")
    if program is None:
        raise _no_sandbox("bwrap is not installed. Install bubblewrap, which needs Linux")
    arguments = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    arguments += ["--tmpfs", "/tmp", "--setenv", "HOME", "/tmp", "--unsetenv", "TMPDIR"]
    arguments += ["--share-net"] if profile.network else []
    # The last is often a link into /run.
    readable = [*SYSTEM, os.path.realpath("/etc/resolv.conf")]
    mounts = [("--ro-bind-try", path, path) for path in readable]
    repository = git or workspace / ".git"
    mounts += [("--bind-try", str(path), str(path)) for path in (workspace, repository)]
    # These run commands the next time that git is used outside the sandbox.
    fixed = [repository / "hooks", repository / "config", *([workspace / ".git"] if git else [])]
    mounts += [("--ro-bind-try", str(path), str(path)) for path in fixed]
    visible = [path for path in private if path.is_file() and any(map(path.is_relative_to, [str(workspace), *SYSTEM]))]
    mounts += [("--ro-bind", "/dev/null", str(path)) for path in visible]
    return [*arguments, *(word for mount in mounts for word in mount), "--chdir", str(workspace), "--"]


def check_sandbox(sandbox: list[str]) -> None:
    """Blocks. A kernel may forbid the namespaces that it needs."""
    trial = subprocess.run([*sandbox, "/bin/sh", "-c", ":"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if trial.returncode:
        raise _no_sandbox(
            f"it cannot start here ({trial.stderr.decode(errors='replace').strip()}). Allow user namespaces"
        )


def _no_sandbox(cause: str) -> RunFailed:
    return RunFailed(f"the agent has sandbox = true, but {cause}, or take that line out.", reason="preflight")

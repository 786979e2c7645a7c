"""A real Temporal dev server on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from support.postgres import free_port
from support.waiting import until

TEMPORAL = shutil.which(
    "temporal", path=os.pathsep.join([str(Path(__file__).parents[2] / ".tools/temporal/bin"), os.environ["PATH"]])
)


@contextmanager
def temporal_server(folder):
    """Gives its address."""
    port = free_port()
    command = [TEMPORAL, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    env = {"HOME": str(folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            until(lambda: "Server:" in server.stdout.readline() and until(listens))
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()

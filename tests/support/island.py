"""A network namespace that has only loopback, for programs that must reach nothing but a test's own server."""

import shlex
import shutil
import socket
import subprocess
import sys

from support.programs import need

# Runs inside: brings loopback up, hands out a listening socket, and holds the namespace until its input is closed.
KEEPER = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
listener, test = socket.create_server(("127.0.0.1", 0)), socket.socket(fileno=0)
socket.send_fds(test, [b"."], [listener.fileno()])
listener.close()
test.recv(1)
"""


class Island:
    """The test stays outside. A socket belongs to the namespace that made it, so `listener` is reached from inside."""

    def __enter__(self):
        why = "this needs a network namespace"
        for program in ("unshare", "nsenter"):
            need(shutil.which(program), f"{why}, and so Linux's {program}")
        self._line, theirs = socket.socketpair()
        with theirs:
            self._keeper = subprocess.Popen(
                ["unshare", "-rn", sys.executable, "-IS", "-c", KEEPER], stdin=theirs, stderr=subprocess.PIPE, text=True
            )
        descriptors = socket.recv_fds(self._line, 1, 1)[1]
        if not descriptors:
            self._line.close()
            need(None, f"{why}, but `unshare -rn` fails here: {self._keeper.communicate()[1].strip()}")
        self.listener = socket.socket(fileno=descriptors[0])
        return self

    def __exit__(self, *error):
        self.listener.close()
        self._line.close()
        self._keeper.communicate()

    def command(self, *arguments):
        """Runs them inside, under the same process id."""
        enter = [shutil.which("nsenter"), "--target", self._keeper.pid, "--user", "--net", "--preserve-credentials"]
        return [*map(str, enter), "--", *map(str, arguments)]

    def launcher(self, path, program):
        """Writes a script that stands for `program`, and runs it inside."""
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\nexec {shlex.join(self.command(program))} "$@"\n')
        path.chmod(0o755)
        return path

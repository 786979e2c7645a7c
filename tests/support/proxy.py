"""A relay to a server on loopback, which can cut a connection at the worst moment."""

import select
import socket
import threading
from contextlib import suppress


class Proxy:
    """`cut` is "before" or "after", for the next COMMIT that follows a statement with `trigger` in it."""

    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.trigger = self.cut = None

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        armed = False
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._target)) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                armed |= bool(self.cut and source is client and self.trigger in data)
                if armed and source is client and b"COMMIT\0" in data:
                    if self.cut == "after":
                        server.sendall(data)
                        server.recv(65536)
                    self.cut = None
                    return
                (server if source is client else client).sendall(data)

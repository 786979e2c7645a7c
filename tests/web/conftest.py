import re
from contextlib import ExitStack

import httpx2
import pytest

from wakeful.system.addresses import Address
from wakeful.web.server import listening


class Site:
    """A real server on loopback. `api` has the token, `reader` the read-only one, and `stranger` none."""

    def __init__(self, scheduler, stack, hosts):
        self.scheduler, self._stack = scheduler, stack
        self.url = f"http://{stack.enter_context(listening(scheduler, Address('127.0.0.1', 0), hosts))}"
        self.api, self.reader = self.client("all-rights", "/api/v1"), self.client("only-reads", "/api/v1")
        self.stranger = self.client()

    def client(self, token=None, under=""):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        # Plain HTTP needs no certificates, and loading them would be most of each test's time.
        client = httpx2.Client(base_url=self.url + under, headers=headers, trust_env=False, verify=False, timeout=90)
        return self._stack.enter_context(client)

    def person(self, token="all-rights"):
        """Signed in, as a browser would be. `submit` sends a form with its key."""
        client = self.client()
        assert client.post("/sign-in", data={"token": token}).status_code == 303
        client.form_key = re.search(r'name="form-key" value="(\w+)"', client.get("/sessions").text)[1]
        client.submit = lambda path, fields={}: client.post(path, data=fields | {"form-key": client.form_key})
        return client


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("WAKEFUL_TOKEN", "all-rights")
    monkeypatch.setenv("WAKEFUL_READ_TOKEN", "only-reads")
    with ExitStack() as stack:
        yield lambda scheduler, hosts=(): Site(scheduler, stack, hosts)


@pytest.fixture
def site(scheduler, host):
    return host(scheduler)


@pytest.fixture
def api(site):
    return site.api

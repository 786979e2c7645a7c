import re
import socket
import stat

import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from wakeful import Every, InvalidInput, Job, Reminder
from wakeful.web import create_app
from wakeful.web.pages import editing, job_pages, overview, run_pages, session_pages

JOB = Job("tea", Every("1h"), Reminder("a private matter"))


def routes(site):
    """Every route of the API and of the dashboard, filled in for the job `tea`."""
    paths = site.api.get("/openapi.json").json()["paths"]
    found = [(method.upper(), path) for path, methods in paths.items() for method in methods if path != "/healthz"]
    for pages in (editing, job_pages, overview, run_pages, session_pages):
        found += [(method, route.path) for route in pages.router.routes for method in route.methods]
    assert len(found) > 50
    return [(method, re.sub(r"{\w+}", "tea", path)) for method, path in found]


def test_nothing_but_health_answers_without_the_token(site):
    site.scheduler.add(JOB)
    others = [("GET", path) for path in ("/api/v1/openapi.json", "/static/live.js", "/docs", "/healthz/", "/nowhere")]
    for method, path in routes(site) + others:
        response = site.stranger.request(method, path)
        assert (response.status_code, response.headers["www-authenticate"][:6]) == (401, "Bearer"), path
        assert "private" not in response.text
    assert site.stranger.get("/healthz").json() == {"ok": False, "faults": ["engine"]}


def test_only_the_whole_token_in_its_place_lets_anybody_in(site):
    for header in (b"Bearer", b"Bearer all-right", b"Bearer all-rights2", b"Basic all-rights", "Bearer é".encode()):
        assert site.stranger.get("/api/v1/jobs", headers={b"authorization": header}).status_code == 401
    assert site.stranger.get("/api/v1/jobs?token=all-rights").status_code == 401
    assert site.stranger.get("/api/v1/jobs", headers={"authorization": "bearer all-rights"}).status_code == 200
    refused = site.stranger.post("/sign-in", data={"token": "wrong"})
    assert (refused.status_code, dict(refused.cookies)) == (401, {})


def test_the_read_only_token_reads_everything_and_changes_nothing(site):
    before = site.scheduler.add(JOB)
    program, person = site.client("only-reads"), site.person("only-reads")
    for method, path in routes(site):
        if path == "/preview":
            assert "at 09:00" in person.submit(path, {"schedule": "cron", "cron.expr": "0 9 * * *"}).text
        elif method != "GET":
            assert program.request(method, path).status_code == 403, path
            assert person.submit(path).status_code in (401, 403), path
        elif not path.endswith("/events"):
            assert program.get(path).status_code in (200, 404), path
    assert (site.scheduler.jobs(), site.scheduler.runs()) == ([before], [])
    assert "Run now" not in person.get("/jobs/tea").text


def test_a_cookie_alone_changes_nothing(site):
    before = site.scheduler.add(JOB)
    person, other = site.person(), site.person()
    for method, path in [*routes(site), ("POST", "/sign-out")]:
        if method != "GET":
            for fields in ({}, {"form-key": other.form_key}):
                assert person.request(method, path, data=fields).status_code == (401 if "/api/" in path else 403), path
    assert (site.scheduler.jobs(), site.scheduler.runs()) == ([before], [])
    assert person.submit("/jobs/tea/pause").status_code == 303
    assert person.get("/api/v1/jobs/tea").json()["state"] == "paused"


def test_a_request_from_another_site_is_refused_whatever_it_carries(site):
    site.scheduler.add(JOB)
    person = site.person()
    foreign = [
        {"origin": origin} for origin in ("https://other.invalid", "null", "http://127.0.0.1", "https://127.0.0.1")
    ]
    for headers in [*foreign, {"sec-fetch-site": "cross-site"}, {"sec-fetch-site": "same-site"}]:
        assert person.post("/jobs/tea/run", data={"form-key": person.form_key}, headers=headers).status_code == 403
        assert site.api.post("/jobs/tea/run", headers=headers).status_code == 403
        assert site.stranger.post("/sign-in", data={"token": "all-rights"}, headers=headers).status_code == 403
    assert site.scheduler.runs() == []
    assert site.api.post("/jobs/tea/run", headers={"origin": site.url}).status_code == 202
    assert person.get("/", headers={"sec-fetch-site": "cross-site"}).status_code == 200


def test_the_server_answers_only_to_its_own_names(scheduler, host):
    api = host(scheduler, ["Jobs.invalid"]).api
    for name in ("localhost:80", "[::1]:8765", "192.0.2.7", "a.localhost", "jobs.invalid", "JOBS.invalid:443"):
        assert api.get("/jobs", headers={"host": name}).status_code == 200
    for name in ("other.invalid", "localhost.other.invalid", "127.0.0.1.other.invalid", "localhost@other.invalid"):
        response = api.get("/jobs", headers={"host": name})
        assert response.status_code == 403
        assert "--allow-host" in response.json()["error"]
    assert api.post("/pause-all", headers={"origin": "https://jobs.invalid"}).status_code == 200


def test_a_sign_in_outlasts_a_restart_but_not_a_month_nor_a_new_token(sandbox):
    box = sandbox()

    def visit(token, cookie):
        client = TestClient(create_app(box.scheduler, token=token), "https://localhost", follow_redirects=False)
        return (
            client.get("/runs", headers={"cookie": cookie})
            if cookie
            else client.post("/sign-in", data={"token": token})
        )

    cookie, _, attributes = visit("first", None).headers["set-cookie"].partition(";")
    assert "first" not in cookie
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(attributes.strip().split("; "))
    assert visit("first", cookie).status_code == 200
    assert visit("first", cookie.replace("=1", "=2")).status_code == 401
    assert visit("second", cookie).status_code == 401
    box.stay_down(days=31)
    assert visit("first", cookie).status_code == 401


def test_signing_in_leads_back_to_the_page_and_never_to_another_site(site):
    assert 'name="back" value="/runs?status=ok"' in site.stranger.get("/runs?status=ok").text
    elsewhere = ("//other.invalid", "/\\other.invalid", "https://other.invalid", "/\t/other.invalid")
    for back, location in {"/runs?status=ok": "/runs?status=ok", **dict.fromkeys(elsewhere, "/")}.items():
        assert (
            site.stranger.post("/sign-in", data={"token": "all-rights", "back": back}).headers["location"] == location
        )


def test_a_request_over_a_mebibyte_is_refused_before_it_has_been_sent(site):
    with socket.create_connection(("127.0.0.1", int(site.url.rpartition(":")[2]))) as connection:
        connection.sendall(b"POST /sign-in HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1048577\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"
    unannounced = site.api.post("/jobs", content=iter([b" " * 2**20, b"{}"]))
    assert (unannounced.status_code, "1 MiB" in unannounced.json()["error"]) == (413, True)
    assert site.api.post("/jobs", content=b" " * 2**20).json()["error"].startswith("name: is missing")


def test_every_answer_forbids_foreign_and_inline_scripts(site):
    for response in (site.stranger.get("/"), site.person().get("/"), site.api.get("/jobs"), site.api.get("/nowhere")):
        policy = response.headers["content-security-policy"]
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert "unsafe" not in policy
        assert response.headers["x-content-type-options"] == "nosniff"


def test_tokens_are_made_once_and_for_their_owner_only(scheduler, home, cli):
    client = TestClient(create_app(scheduler), "http://localhost")
    for flags, file, status in (([], "token", 200), (["--read-only"], "read-token", 403)):
        token = cli("token", *flags).out.strip()
        assert len(token) > 40
        assert stat.S_IMODE((home / file).stat().st_mode) == 0o600
        assert client.post("/api/v1/pause-all", headers={"authorization": f"Bearer {token}"}).status_code == status
    (home / "token").write_bytes(b"\xef\xbb\xbfmy-own \r\n")
    assert cli("token").out == "my-own\n"
    (home / "token").chmod(0o644)
    assert "chmod 600" in cli("token", code=2).err


@pytest.mark.parametrize(
    "tokens", [{"token": ""}, {"token": "a", "read_token": " "}, {"token": "a", "read_token": "a"}]
)
def test_tokens_that_would_let_anybody_write_are_refused(scheduler, tokens):
    with pytest.raises(InvalidInput):
        create_app(scheduler, **tokens)


def test_mounted_in_another_application_it_keeps_to_its_place(scheduler):
    scheduler.add_many([JOB, Job("a/b", Every("1h"), Reminder("r"))])
    outer = FastAPI()
    outer.get("/mine")(lambda: "mine")
    outer.mount("/ops/wakeful", create_app(scheduler, token="t"))
    client = TestClient(outer, "http://localhost")
    assert client.get("/mine").json() == "mine"
    assert client.get("/ops/wakeful/api/v1/jobs").status_code == 401
    assert client.get("/ops/wakeful/healthz").status_code == 503
    page = client.post("/ops/wakeful/sign-in", data={"token": "t", "back": "/jobs/tea"})
    links = set(re.findall(r'(?:href|src|action)="(/[^"]*)"', page.text))
    assert len(links) > 12
    assert all(link.startswith("/ops/wakeful/") for link in links)
    assert client.get("/ops/wakeful/static/live.js").status_code == 200
    assert client.get("/ops/wakeful/api/v1/jobs/a%2Fb").json()["name"] == "a/b"
    assert client.get(client.get("/ops/wakeful/api/v1/jobs?limit=1").links["next"]["url"]).json()[0]["name"] == "tea"

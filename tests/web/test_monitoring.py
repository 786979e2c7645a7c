import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.waiting import until
from wakeful import At, Call, Every, Job, Prompt, Reminder, current_run
from wakeful.engine import engine, service
from wakeful.engine.ticker import Ticker
from wakeful.testing import FakeAgent


def scrape(site):
    families = text_string_to_metric_families(site.client("only-reads").get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def failing(site):
    response = site.stranger.get("/healthz")
    assert response.status_code == (503 if response.json()["faults"] else 200)
    return response.json()["faults"]


def test_health_fails_while_the_ticker_is_stuck_and_recovers_with_it(site, monkeypatch):
    free, look = threading.Event(), Ticker._look
    monkeypatch.setattr(Ticker, "_look", lambda *given: free.wait() and look(*given))
    assert failing(site) == ["engine"]
    with site.scheduler.running():
        until(lambda: not failing(site))
        monkeypatch.setattr(service, "STUCK_SECONDS", 0.2)
        try:
            until(lambda: failing(site) == ["ticker"])
        finally:
            free.set()
        until(lambda: not failing(site))
    assert failing(site) == ["engine"]


def test_health_fails_while_a_call_blocks_the_engines_loop(site, monkeypatch):
    monkeypatch.setattr(engine, "ANSWER_SECONDS", 0.2)
    free = threading.Event()
    with site.scheduler.running():
        (running,) = site.scheduler._runtime.engines
        running.tell(free.wait)
        try:
            assert failing(site) == ["event_loop"]
        finally:
            free.set()
        until(lambda: not failing(site))


def test_health_sees_a_stuck_ticker_in_another_process_by_what_is_overdue(sandbox, host, tmp_path):
    ours, theirs = sandbox(store=tmp_path / "shared.db"), sandbox(store=tmp_path / "shared.db")
    theirs.scheduler.add(Job("tea", Every("1m"), Reminder("Tea")))
    theirs.advance()
    site = host(ours.scheduler)
    ours.sleep(minutes=2)
    assert failing(site) == []
    ours.sleep(minutes=2)
    assert failing(site) == ["ticker"]


@pytest.mark.both_databases
def test_metrics_count_what_happened_with_labels_that_do_not_grow(sandbox, host):
    def answer(prompt):
        current_run().report_usage(input_tokens=100, output_tokens=7, cost=0.25)
        return "Yes"

    box = sandbox(agent=FakeAgent(answer, answer, ValueError("no"), takes="2s"), calls=FakeAgent(takes="270s"))
    box.scheduler.add(Job("asks", Every("1m"), Prompt("p"), times=3, deliver=["https://down.invalid"]))
    box.receiver.down.add("https://down.invalid")
    box.advance(seconds=90)
    site = host(box.scheduler)
    before = scrape(site)
    assert before["wakeful_runs_total", "ok"] == before["wakeful_tokens_total", "input"] == 0

    box.scheduler.add(Job("slow", Every("1m", now=True), Call("a:b"), until="2030-01-01T00:06Z"))
    box.scheduler.add(Job("late", At("in 1m"), Reminder("r")))
    box.advance()
    box.sleep(seconds=80)
    for _ in range(5):
        box.advance(minutes=1)
        scrape(site)
    box.scheduler.run("late")
    after = scrape(site)
    assert after.keys() == before.keys()
    assert all(name.startswith("wakeful_") and not name.endswith("_created") for name, *_ in after)
    expected = {
        ("wakeful_runs_total", "ok"): 3,
        ("wakeful_runs_total", "failed"): 1,
        ("wakeful_runs_total", "skipped"): 4,
        ("wakeful_run_lateness_seconds_count",): 4,
        ("wakeful_run_lateness_seconds_sum",): 50 + 20,
        ("wakeful_run_lateness_seconds_bucket", "15.0"): 2,
        ("wakeful_run_lateness_seconds_bucket", "60.0"): 4,
        ("wakeful_run_duration_seconds_count",): 4,
        ("wakeful_tokens_total", "input"): 100,
        ("wakeful_cost_dollars_total",): 0.25,
        ("wakeful_queue_depth",): 1,
        ("wakeful_outbox_age_seconds",): 470 - 62,
        ("wakeful_jobs_failing",): 1,
        ("wakeful_engines",): 1,
    }
    assert {name: after[name] for name in expected} == expected

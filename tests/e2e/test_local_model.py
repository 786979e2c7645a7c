"""A real language model, on this machine. The first run of these downloads it (270 MB)."""

import json
import os
from pathlib import Path

import psutil
import pytest

from support.waiting import ended, is_alive, until
from wakeful import At, Job, Prompt

MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
# Read before the tests get their scratch homes, so that the download happens once.
CACHE = os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface")


@pytest.fixture(autouse=True)
def shared_downloads(monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", os.environ.get("HF_HUB_CACHE") or f"{CACHE}/hub")


def test_a_real_model_answers_a_loop_and_then_works_offline_and_can_be_cancelled(start, serve, scheduler, monkeypatch):
    loop = start(
        "loop", "2s", "What is the capital of France? Answer in one word.", "--times", 2, "--model", MODEL, "--json"
    )
    assert loop.process.wait() == 0, loop.errors
    runs = [run for run in json.loads(loop.lines[0]) if run["status"] != "skipped"]
    assert [(run["status"], run["model"]) for run in runs] == [("ok", MODEL)] * 2
    assert all(
        run["output"].strip() and run["usage"]["output_tokens"] and run["usage"]["input_tokens"] > 20 for run in runs
    )

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    engine = serve()
    scheduler.add(Job("offline", At("now"), Prompt("Say hello.", model=MODEL)))
    assert ended(scheduler, "offline")[0].status == "ok"

    (worker,) = psutil.Process(engine.process.pid).children()
    # A stopped worker stands for a long answer, which a model cannot be relied on to give.
    worker.suspend()
    scheduler.add(Job("long", At("now"), Prompt("Write a novel.", model=MODEL)))
    until(lambda: [entry for run in scheduler.runs("long") for entry in scheduler.logs(run) if entry.kind == "user"])
    scheduler.cancel_all()
    assert ended(scheduler, "long")[0].status == "cancelled"
    assert not is_alive(worker.pid)

import json
import os
from datetime import timedelta
from pathlib import Path

import pytest

from support.waiting import until
from wakeful import StoreError
from wakeful.system.machine import birth_of

SAMPLES = Path(__file__).parent / "samples"
HOUR = timedelta(hours=1)


def ids(notes):
    return [note.partition("]")[0].split()[-1] for note in notes]


def test_an_occurrence_is_not_repeated_by_a_restart_in_the_same_minute(project):
    first = project.started()
    id = first.create("*/5 * * * *", "check", durable=True)
    assert ids(project.notes_at(first, "00:05")) == [id]
    first.stop()
    second = project.started()
    assert project.notes_at(second, "00:05:20") == []
    assert ids(project.notes_at(second, "00:10")) == [id]


def test_only_the_holder_fires_durable_tasks_and_each_fires_its_own(project):
    holder, other = project.started(), project.started()
    durable, own = other.create("*/5 * * * *", "shared", durable=True), other.create("*/5 * * * *", "own")
    assert ids(project.notes_at(other, "00:05")) == [own]
    assert ids(project.notes_at(holder, "00:05:10")) == [durable]
    holder.stop()
    assert ids(project.notes_at(other, "00:10")) == sorted([durable, own])


def test_another_programs_changes_are_followed(project):
    scheduler = project.started()
    project.write([project.entry("kept", "*/5 * * * *"), project.entry("dropped", "*/5 * * * *")])
    assert ids(project.notes_at(scheduler, "00:05")) == ["dropped", "kept"]
    project.clock._set("2029-06-01T00:08")
    project.write([project.read()[0] | {"cron": "7,12 * * * *", "prompt": "new words"}])
    assert project.notes_at(scheduler, "00:08") == []
    assert project.notes_at(scheduler, "00:12") == ["[Scheduled task kept]: new words"]


def test_claude_codes_file_keeps_its_shape_and_all_that_is_unknown(project):
    sample = json.loads((SAMPLES / "claude-code.json").read_bytes()) | {"version": [2, "half a pair: \ud83d"]}
    project.write(sample)
    scheduler = project.scheduler()
    assert [task["id"] for task in scheduler.list() if not task["recurring"]] == ["c65e03f8", "19c4d8be"]
    project.clock._set("2029-06-01T00:04")
    scheduler.start()
    assert project.notes_at(scheduler, "00:05") == ["[Scheduled task a41c9e07]: Check whether the deploy has finished."]
    id = scheduler.create("1 2 * * *", "ours", recurring=False, durable=True)
    saved = project.read()
    assert saved["tasks"].pop() == {"id": id, "cron": "1 2 * * *", "prompt": "ours", "createdAt": 1874966700000}
    assert saved["tasks"][0].pop("lastFiredAt") == 1874966700000
    del sample["tasks"][0]["lastFiredAt"]
    assert saved == sample


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bare_list_stays_one_and_its_stored_delay_is_used(project, encoding):
    project.write((SAMPLES / "bare-list.json").read_text().encode(encoding))
    project.file.chmod(0o640)
    project.clock._set("2029-06-01T09:02")
    scheduler = project.started()
    assert project.notes_at(scheduler, "09:02:50") == []
    assert ids(project.notes_at(scheduler, "09:03")) == ["f27a6b90"]
    assert project.read()[1]["last_fired"] == project.clock.now().timestamp()
    assert (project.read()[0]["prompt"], project.file.stat().st_mode & 0o777) == ("检查部署状态", 0o640)


@pytest.mark.parametrize("content", [b'[{"id": "abc', b'{"jobs": []}', b"\xff\xfe\xfd", b"7", b"[" * 100_000], ids=len)
def test_a_file_that_cannot_be_read_is_left_alone_and_stops_nothing_else(project, content, caplog):
    project.write(content)
    scheduler = project.started(catch_up=True)
    with pytest.raises(StoreError, match="It was left as it is"):
        scheduler.create("* * * * *", "durable", durable=True)
    id = scheduler.create("* * * * *", "in memory")
    assert ids(project.notes_at(scheduler, "00:01")) == [id]
    assert "cannot be read" in scheduler.call("cron_list")
    assert project.file.read_bytes() == content
    assert caplog.text.count("cannot be read") == 1


def test_what_was_due_while_the_file_was_damaged_fires_once_it_is_mended(project):
    project.write(tasks := [project.entry("a", "5 * * * *")])
    scheduler = project.started()
    project.write(b"[{")
    assert project.notes_at(scheduler, "00:05") == []
    project.write(tasks)
    assert ids(project.notes_at(scheduler, "00:20")) == ["a"]


def test_a_bad_entry_is_kept_and_named_while_the_rest_fire(project):
    bad = [project.entry("hour", "0 25 * * *"), project.entry("ms", "* * * * *", createdAt=1874956328412), 7]
    project.write([*bad, project.entry("good", "* * * * *")])
    scheduler = project.started()
    assert ids(project.notes_at(scheduler, "00:01")) == ["good"]
    assert project.read()[:3] == bad
    assert scheduler.call("cron_list").count("cannot fire") == 3
    assert scheduler.delete("hour")


def test_missed_tasks_are_reported_before_or_after_the_start_and_do_not_fire(project):
    project.write(
        [
            project.entry("fired", "15 * * * *", age=9 * HOUR, last_fired=project.clock.now().timestamp() - 3 * 3600),
            project.entry("never", "10 20 * * *", age=9 * HOUR),
            project.entry("once", "0 22 31 5 *", age=9 * HOUR, recurring=False),
            project.entry("old", "0 9 30 5 *", age=48 * HOUR, recurring=False),
            project.entry("new", "45 * * * *"),
        ]
    )
    scheduler = project.scheduler()
    missed = scheduler.detect_missed_tasks()
    assert [(task["prompt"], task["missed_at"], task["count"]) for task in missed] == [
        ("fired", "2029-05-31T23:15:00+00:00", 3),
        ("never", "2029-05-31T20:10:00+00:00", 1),
        ("once", "2029-05-31T22:00:00+00:00", 1),
    ]
    assert len(scheduler.detect_missed_tasks("2d")) == 4
    scheduler.start()
    assert ids(project.notes_at(scheduler, "00:15")) == ["fired"]
    assert scheduler.detect_missed_tasks() == missed


def test_catching_up_queues_each_missed_task_once(project):
    project.write(
        [project.entry("a", "* * * * *", age=HOUR), project.entry("b", "5 * * * *", age=HOUR, recurring=False)]
    )
    scheduler = project.started(catch_up=True)
    assert ids(scheduler.drain_notifications()) == ["a", "b"]
    assert project.notes_at(scheduler, "00:00:20") == []
    assert scheduler.detect_missed_tasks() == project.scheduler().detect_missed_tasks() == []
    assert [task["id"] for task in project.read()] == ["a"]


def test_catching_up_does_not_swallow_an_occurrence_whose_delay_has_not_run_out(project):
    project.write([project.entry("a", "0 * * * *", age=3 * HOUR, jitter_offset=3)])
    scheduler = project.started(catch_up=True)
    assert ids(scheduler.drain_notifications()) == ["a"]
    assert project.notes_at(scheduler, "00:02:59") == []
    assert ids(project.notes_at(scheduler, "00:03")) == ["a"]
    assert project.notes_at(scheduler, "00:59") == []


def test_a_missed_one_shot_waits_for_its_next_match_but_not_for_next_years(project):
    project.write(
        [
            project.entry(id, cron, age=9 * HOUR, recurring=False)
            for id, cron in [("a", "0 22 * * *"), ("b", "0 22 31 5 *")]
        ]
    )
    scheduler = project.started()
    assert ids(project.notes_at(scheduler, "22:00")) == ["a"]
    assert project.notes_at(scheduler, "2029-06-07T22:01")[0].startswith("[Expired task b]")


def test_it_stands_back_for_a_live_claude_code_and_repeats_nothing_afterwards(project):
    scheduler, theirs = project.started(), project.file.with_name("scheduled_tasks.lock")
    lock = {"sessionId": "s", "pid": os.getpid(), "procStart": birth_of(os.getpid()).partition("+")[2]}
    theirs.write_text(json.dumps(lock))
    until(lambda: not theirs.with_name("cron.lock").exists())
    fired, _ = scheduler.create("0 1 * * *", "fired", durable=True), scheduler.create("0 1 * * *", "left", durable=True)
    assert project.notes_at(scheduler, "01:05") == []
    saved = project.read()
    next(task for task in saved["tasks"] if task["id"] == fired)["lastFiredAt"] = 1874970020000  # 01:00:20
    project.write(saved)
    theirs.write_text(json.dumps(lock | {"procStart": "1"}))
    assert [note.split()[-1] for note in project.notes_at(scheduler, "01:06")] == ["left"]

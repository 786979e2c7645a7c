import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from support.waiting import PATIENCE
from wakeful import InvalidInput
from wakeful.dropin import CronScheduler, cron_matches


@pytest.mark.parametrize(
    ("expr", "when", "matches"),
    [
        ("*/5 * * * *", datetime(2030, 1, 1, 9, 5, 59), True),
        ("*/5 * * * *", datetime(2030, 1, 1, 9, 4, 59, 999999), False),
        ("*/5 * * * *", datetime(2030, 1, 1, 9, 6), False),
        ("0 9 * * 0", datetime(2030, 1, 6, 9), True),
        ("0 9 * * 7", datetime(2030, 1, 6, 9), True),
        ("0 9 * * 1-5", datetime(2030, 1, 6, 9), False),
        ("0 9 13 * 5", datetime(2030, 1, 4, 9), True),
        ("0 9 13 * +5", datetime(2030, 1, 4, 9), False),
        ("30 0 9 * * *", datetime(2030, 1, 1, 9), True),
        ("0 9 * * *", datetime(2030, 1, 1, 9, tzinfo=ZoneInfo("America/New_York")), True),
        ("TZ=Asia/Tokyo 0 9 * * *", datetime(2030, 1, 1, 0, tzinfo=UTC), True),
    ],
)
def test_an_expression_matches_to_the_minute(expr, when, matches):
    assert cron_matches(expr, when) is matches


def test_a_task_is_queued_once_for_each_occurrence(project):
    scheduler = project.started()
    id = scheduler.create("*/5 * * * *", "Check {the} deploy")
    assert re.fullmatch("[0-9a-f]{8}", id)
    assert project.notes_at(scheduler, "00:04:50") == []
    assert project.notes_at(scheduler, "00:05") == [f"[Scheduled task {id}]: Check {{the}} deploy"]
    assert project.notes_at(scheduler, "00:05:40") == []
    assert len(project.notes_at(scheduler, "00:10")) == 1
    assert not project.file.exists()
    assert (scheduler.delete(id), scheduler.delete(id)) == (True, False)
    assert project.notes_at(scheduler, "00:15") == []


def test_tasks_are_in_local_time(project, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    scheduler = project.started(language="zh")
    id = scheduler.create("5 9 * * *", "站会")
    assert project.notes_at(scheduler, "01:05") == [f"[定时任务 {id}]: 站会"]


@pytest.mark.parametrize("durable", [False, True])
def test_a_one_shot_is_on_time_and_is_then_deleted(project, durable):
    scheduler = project.started()
    scheduler.create("30 * * * *", "once", recurring=False, durable=durable)
    assert len(project.notes_at(scheduler, "00:30")) == 1
    assert scheduler.list() == []
    assert project.notes_at(scheduler, "01:30") == []


def test_a_task_on_the_hour_is_moved_by_the_same_1_to_4_minutes_after_a_restart(project):
    first = project.scheduler()
    for number in range(8):
        first.create("0 * * * *", f"task {number}", durable=True)
    hours = []
    for hour in ("01", "02"):
        scheduler = project.started()
        hours.append([project.notes_at(scheduler, f"{hour}:0{minute}") for minute in range(5)])
        scheduler.stop()
    assert hours[0] == hours[1]
    assert (hours[0][0], sum(map(len, hours[0]))) == ([], 8)


@pytest.mark.parametrize("durable", [False, True])
def test_a_recurring_task_expires_after_7_days_with_a_note(project, durable):
    scheduler = project.started()
    id = scheduler.create("5 12 * * *", "daily", durable=durable)
    assert project.notes_at(scheduler, "2029-06-07T23:59") == [f"[Scheduled task {id}]: daily"]
    (note,) = project.notes_at(scheduler, "2029-06-08T00:00:11")
    assert note.startswith(f"[Expired task {id}]")
    assert scheduler.list() == []


def test_after_a_sleep_each_task_fires_once(project):
    scheduler = project.started()
    for number in range(7):
        scheduler.create("* * * * *", f"task {number}")
    scheduler.create("7 0 * * *", "once", recurring=False)
    assert len(project.notes_at(scheduler, "09:00:30")) == 8


def test_wait_ends_with_a_note_a_timeout_or_a_stop(project):
    scheduler = project.started()
    scheduler.start()
    scheduler.create("* * * * *", "tick")
    assert not scheduler.wait(0.01)
    project.clock._set("2029-06-01T00:01")
    assert scheduler.wait(PATIENCE)
    assert len(scheduler.drain_notifications()) == 1
    scheduler.stop()
    assert not scheduler.wait()
    scheduler.start()
    assert project.notes_at(scheduler, "00:01:20") == []
    assert len(project.notes_at(scheduler, "00:02")) == 1


def test_a_task_that_fires_late_after_a_sleep_keeps_the_occurrence_that_is_being_delayed(project):
    scheduler = project.started()
    scheduler.create("0 * * * *", "tick")
    assert len(project.notes_at(scheduler, "03:00:30")) == 1
    assert len(project.notes_at(scheduler, "03:04")) == 1


def test_a_wait_may_be_endless(project):
    scheduler = project.started()
    scheduler.create("* * * * *", "tick")
    project.clock._set("2029-06-01T00:01")
    assert scheduler.wait(float("inf"))


@pytest.mark.parametrize(
    ("language", "kinds"), [("en", ["recurring/session", "one-shot/durable"]), ("zh", ["重复/会话", "单次/持久"])]
)
def test_the_tools_create_list_and_delete(project, language, kinds):
    scheduler = project.scheduler(language=language)
    handlers = scheduler.handlers
    assert [tool["name"] for tool in scheduler.tools()] == [*handlers] == ["cron_create", "cron_list", "cron_delete"]
    assert "2029-06-01T00:05:00+00:00" in handlers["cron_create"](cron="*/5 * * * *", prompt="Check")
    scheduler.call("cron_create", '{"cron": "0 9 * * *", "prompt": "a\\nb", "recurring": "false", "durable": true}')
    project.clock._set(project.clock.now() + timedelta(minutes=30))
    first, second = (task["id"] for task in scheduler.list())
    assert handlers["cron_list"]().splitlines() == [
        f"{first}  */5 * * * *  [{kinds[0]}] (0.5h): Check",
        f"{second}  0 9 * * *  [{kinds[1]}] (0.5h): a b",
    ]
    assert not handlers["cron_delete"](task_id=second).is_error
    assert [task["id"] for task in scheduler.list()] == [first]


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("cron_create", {"cron": "0 25 * * *", "prompt": "x"}, "hours run from 0 to 23"),
        ("cron_create", {"cron": "0 0 30 2 *", "prompt": "x"}, "can never fire"),
        ("cron_create", {"cron": "*/2 * * * * *", "prompt": "x"}, "too often"),
        ("cron_create", {"cron": "TZ=UTC 5 * * * *", "prompt": "x"}, "leave the zone out"),
        ("cron_create", {"cron": "* * * * *", "prompt": " "}, "is empty"),
        ("cron_create", {"cron": "* * * * *"}, "prompt: is missing"),
        ("cron_delete", {"task_id": "nothing"}, "cron_list gives the ids"),
        ("cron_lsit", {}, 'Did you mean "cron_list"'),
    ],
)
def test_a_bad_call_is_an_error_for_the_model_and_leaves_nothing(project, name, arguments, says):
    result = project.scheduler().call(name, arguments)
    assert result.is_error
    assert says in result
    assert [*project.root.iterdir()] == []


def test_a_model_is_told_of_a_task_that_would_expire_first_and_of_the_limit(project):
    create = project.scheduler().handlers["cron_create"]
    replies = [create(cron="0 9 1 1 *", prompt="new year") for _ in range(51)]
    assert "Next: never" in replies[0]
    assert [reply.is_error for reply in replies] == [False] * 50 + [True]


def test_an_unknown_language_is_refused():
    with pytest.raises(InvalidInput, match="give en or zh"):
        CronScheduler(language="fr")

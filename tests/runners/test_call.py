import sys

import pytest

from support import work
from support.waiting import ended, until
from wakeful import At, Call, Every, Job, Scheduler, Usage, WakefulError, current_run


def run(scheduler, call, **options):
    return scheduler.run(scheduler.add(Job("j", At("in 1h"), call, **options)), wait=True)


def test_a_function_gets_its_arguments_and_its_result_is_json(scheduler):
    assert run(scheduler, Call(work.add, args=[1], kwargs={"b": 2})).output == '{"sum": 3}'


def test_a_coroutine_knows_its_run_and_can_report_usage(scheduler):
    done = run(scheduler, Call("support.work:facts"))
    assert done.output == f"j {done.id} 1 {done.scheduled_for.isoformat()}"
    assert (done.usage, done.model) == (Usage(requests=1, input_tokens=5, output_tokens=2), "my-model")
    assert [entry.text for entry in scheduler.logs(done)] == ["halfway"]


def test_there_is_no_current_run_outside_one():
    with pytest.raises(WakefulError, match="no current run"):
        current_run()


@pytest.mark.parametrize(
    ("function", "error"),
    [
        ("support.work:fail", "ValueError: no good"),
        ("support.work:leave", "SystemExit: 3"),
        ("support.work:exhausted", "StopIteration"),
        ("support.work:nothing", "cannot be imported"),
        ("no_such_module:f", "cannot be imported: No module named 'no_such_module'"),
    ],
)
def test_a_failure_names_its_cause(scheduler, function, error):
    done = run(scheduler, Call(function))
    assert done.status == "failed"
    assert error in done.error


def test_a_module_is_found_in_the_jobs_folder(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "checks_beside_me.py").write_text("def ping(): return 'pong'")
    assert run(scheduler, Call("checks_beside_me:ping"), cwd=tmp_path).output == "pong"


def test_a_job_never_runs_the_namesake_of_its_module_from_another_folder(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    for folder in "abc":
        (tmp_path / folder).mkdir()
    for file in ("a/only_here", "a/namesake", "b/namesake"):
        (tmp_path / f"{file}.py").write_text(f"def who(): return {file!r}")

    def ask(folder, module):
        job = Job(folder + module, Every("1h"), Call(f"{module}:who"), cwd=tmp_path / folder)
        done = scheduler.run(scheduler.add(job), wait=True)
        return done.output or (done.reason, "another job's folder" in done.error)

    assert [ask("a", "only_here"), ask("b", "namesake")] == ["a/only_here", "b/namesake"]
    assert [ask("a", "namesake"), ask("c", "only_here")] == [("preflight", True)] * 2


def test_text_that_cannot_be_stored_is_mended(scheduler):
    assert run(scheduler, Call(work.odd_text)).output == "a\ufffdb?c"


def test_a_thread_gets_a_flag(scheduler):
    scheduler._runtime.settings = type(scheduler._runtime.settings)()
    scheduler.add(Job("j", At("now"), Call(work.obedient)))
    with scheduler.running():
        until(lambda: [entry for run in scheduler.runs("j") for entry in scheduler.logs(run)])
        scheduler.cancel_all()
        (done,) = ended(scheduler, "j")
    assert (done.status, done.error) == ("cancelled", None)


@pytest.mark.parametrize("function", [work.deaf, work.stubborn])
def test_what_ignores_its_timeout_is_abandoned(scheduler, function):
    work.released.clear()
    try:
        done = run(scheduler, Call(function), timeout="1s")
    finally:
        work.released.set()
    assert done.status == "timed_out"
    assert "abandoned" in done.error


@pytest.mark.parametrize(("function", "status"), [(work.unaware, "ok"), (work.obedient, "interrupted")])
def test_a_thread_that_ends_during_a_shutdown_is_done_unless_it_heeded_the_flag(function, status):
    with Scheduler(config={"engine": {"shutdown": "0s"}}) as scheduler:
        scheduler.add(Job("j", At("now"), Call(function)))
        with scheduler.running():
            until(lambda: [entry for run in scheduler.runs("j") for entry in scheduler.logs(run)])
        (done,) = scheduler.runs("j")
    assert (done.status, bool(done.output)) == (status, True)

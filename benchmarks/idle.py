"""What an engine costs while none of its jobs is due."""

import time
from contextlib import ExitStack

import psutil

from benchmarks.contenders import WAKEFUL
from benchmarks.copies import editing, multiply
from benchmarks.report import figure, met, table
from benchmarks.trial import Trial

REAL = 100


def engine_over(stack, contender, count):
    trial = stack.enter_context(Trial(contender))
    trial.ask("add_far_off", REAL - 1, True)
    with editing(trial.store) as database:
        multiply(database, contender.table, count // REAL, {name: f"{name} || '.' || n" for name in contender.unique})
    stack.enter_context(trial.serving())
    return psutil.Process(trial.engines[0].pid)


def measure(plan):
    few, many, settling, seconds = plan.size((1000, 100_000, 2, 15), (100, 1000, 0, 0.5))
    with ExitStack() as stack:
        engines = [engine_over(stack, WAKEFUL, few), *(engine_over(stack, each, many) for each in plan.contenders)]
        time.sleep(settling)
        for engine in engines:
            engine.cpu_percent()
        time.sleep(seconds)
        few_cpu, *cpu = [engine.cpu_percent() for engine in engines]
        few_memory, *memory = [engine.memory_info().rss / 1e6 for engine in engines]
    blank, growth = [""] * (len(memory) - 1), memory[0] / few_memory
    rows = [
        [f"Memory, {many:,} jobs", *(figure([mb], " MB") for mb in memory), "under 90 MB", met(memory[0] < 90)],
        [f"Memory, {few:,} jobs", figure([few_memory], " MB"), *blank, "flat: within 10%", met(growth < 1.1, growth)],
        [f"Of a core, {many:,} jobs", *(figure([share], "%", 1) for share in cpu), "under 1%", met(cpu[0] < 1)],
        [
            f"Of a core, {few:,} jobs",
            figure([few_cpu], "%", 1),
            *blank,
            "flat: within 0.2 points",
            met(round(cpu[0] - few_cpu, 1) <= 0.2),
        ],
    ]
    return table(
        "An idle engine",
        ["", *(contender.name for contender in plan.contenders), "Target", "Met"],
        rows,
        f"Resident memory, and processor time over the same {seconds} s. The jobs are one-off calls a year away."
        + ("" if plan.alone else " For DBOS these are delayed workflows, not cron schedules."),
    )

import json
from datetime import datetime
from pathlib import Path

import pytest

from wakeful.errors import InvalidInput
from wakeful.schedules import At, Cron, Every
from wakeful.schedules.moments import iso
from wakeful.schedules.timeline import pin

CASES = json.loads((Path(__file__).parent / "cases.json").read_text())


def first_three(case):
    options = {"tz": case["tz"]} | ({"anchor": case["anchor"]} if "anchor" in case else {})
    schedule = {"at": At, "every": Every, "cron": Cron}[case["kind"]](case["value"], **options)
    schedule, moment = pin(schedule, datetime.fromisoformat(case["after"]))
    times = []
    while len(times) < 3 and (moment := schedule.next_after(moment)):
        times.append(iso(moment))
    return times


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_known_case(case):
    if case["expected"] == "refuse":
        with pytest.raises(InvalidInput):
            first_three(case)
    else:
        assert first_three(case) == case["expected"], case["why"]

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from wakeful.errors import InvalidInput
from wakeful.schedules import Cron
from wakeful.schedules.timeline import pin


def fires(cron, after, n=3):
    moment, times = datetime.fromisoformat(after), []
    for _ in range(n):
        moment = cron.next_after(moment)
        times.append(moment.astimezone(ZoneInfo(cron.tz)).isoformat())
    return times


def test_nine_in_a_named_zone_stays_nine_all_year():
    times = fires(Cron("0 9 * * *", tz="Europe/Berlin"), "2026-01-01T00:00Z", 365)
    assert {time[11:] for time in times} == {"09:00:00+01:00", "09:00:00+02:00"}
    assert len({time[:10] for time in times}) == 365


# New York skips 02:00 to 03:00 on 8 March 2026, and repeats 01:00 to 02:00 on 1 November.
@pytest.mark.parametrize(
    ("expr", "after", "expected"),
    [
        ("30 2 * * *", "2026-03-08T00:00-05:00", ["03-08T03:00:00-04:00", "03-09T02:30:00-04:00"]),
        ("0 2,3 * * *", "2026-03-08T00:00-05:00", ["03-08T03:00:00-04:00", "03-09T02:00:00-04:00"]),
        ("1 0 2,3 * * *", "2026-03-08T00:00-05:00", ["03-08T03:00:01-04:00", "03-09T02:00:01-04:00"]),
        ("30 1 * * *", "2026-11-01T00:00-04:00", ["11-01T01:30:00-04:00", "11-02T01:30:00-05:00"]),
        ("0 * * * *", "2026-11-01T00:30-04:00", ["11-01T01:00:00-04:00", "11-01T01:00:00-05:00"]),
    ],
)
def test_a_clock_change_neither_skips_nor_doubles_a_run(expr, after, expected):
    assert [time[5:] for time in fires(Cron(expr, tz="America/New_York"), after, 2)] == expected


def test_a_time_given_in_the_second_pass_is_not_taken_for_the_first():
    second_pass = datetime(2026, 11, 1, 1, 10, fold=1, tzinfo=ZoneInfo("America/New_York"))
    assert Cron("30 * * * *", tz="America/New_York").next_after(second_pass) == datetime(2026, 11, 1, 6, 30, tzinfo=UTC)


# 1 August 2026 is a Saturday.
@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ("* * 0", ["08-02", "08-09", "08-16"]),
        ("* * 7", ["08-02", "08-09", "08-16"]),
        ("4 * MON", ["08-03", "08-04", "08-10"]),
        ("1-7 * +monday", ["08-03", "09-07", "10-05"]),
        ("? * FRI-MON/2", ["08-02", "08-07", "08-09"]),
        ("15 * ?", ["08-15", "09-15", "10-15"]),
        ("1W * *", ["08-03", "09-01", "10-01"]),
        ("15W 8,11 *", ["08-14", "11-16", "08-16"]),
        ("31W * *", ["08-31", "10-30", "12-31"]),
        ("31W 1 *", ["01-29", "01-31", "01-31"]),
        ("* * FRIL", ["08-28", "09-25", "10-30"]),
        ("1 nov-jan *", ["11-01", "12-01", "01-01"]),
    ],
)
def test_the_day_fields_mean_what_the_manual_says(days, expected):
    assert [time[5:10] for time in fires(Cron(f"0 9 {days}", tz="UTC"), "2026-08-01T00:00Z")] == expected


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        ("0 25 * * *", 'the hour in "0 25 * * *" is 25, but hours run from 0 to 23'),
        ("0 0 1 13 *", "is 13, but months run from 1 to 12, or JAN to DEC"),
        ("0 0 * * FUN", '"FUN", but weekdays run from 0 to 7'),
        ("0 0 31 4,6 *", "can never fire"),
        ("0 0 1-7 * +1#2", "can never fire"),
        ("*/90 * * * *", "use an `every` schedule"),
        ("1,,2 * * * *", 'the minute in "1,,2 * * * *" is ""'),
        ("\u0663 * * * *", "minutes run from 0 to 59"),
        ("0 0 * * 1#6", "must be 1 to 5"),
        ("", "has 0 fields"),
        ("@dayly", 'Did you mean "@daily"?'),
        ("TZ=Europe/Berln 0 9 * * *", 'Did you mean "Europe/Berlin"?'),
        ("TZ=../../etc/passwd 0 9 * * *", "there is no time zone"),
        ("TZ=Europe 0 9 * * *", "there is no time zone"),
        ("1," * 600 + "1 * * * *", "1 KiB at most"),
    ],
)
def test_a_bad_expression_is_refused_with_its_cause(expr, message):
    with pytest.raises(InvalidInput) as refusal:
        Cron(expr, tz="UTC")
    assert message in str(refusal.value)


def test_an_expression_that_always_falls_in_a_gap_is_refused():
    with pytest.raises(InvalidInput, match="the clocks skip all its times"):
        pin(Cron("*/5 2 * 3 0#2", tz="America/New_York"), datetime(2026, 1, 1, tzinfo=UTC))


def test_a_naive_time_is_refused():
    with pytest.raises(InvalidInput, match="has no time zone"):
        Cron("@daily").next_after(datetime(2026, 1, 1))


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        ("0 9 * * 1-5", "at 09:00, Monday to Friday"),
        ("@daily", "at 00:00, every day"),
        ("@hourly", "every hour"),
        ("* * * * *", "every minute"),
        ("* * * * * *", "every 2 seconds"),
        ("30 * * * * *", "at second 30 of every minute"),
        ("*/15 9-17 * * SAT-SUN", "every 15 minutes, from 09:00 to 17:59, on Saturday and Sunday"),
        ("*/25 * * * *", "at minute 0, 25 and 50 of the hour"),
        ("0 */2 * * *", "every 2 hours"),
        ("0 9-17 * * *", "on the hour at 09:00 to 17:00"),
        ("15,45 1 * * *", "at 01:15 and 01:45, every day"),
        ("0 9 1,15 * 1", "at 09:00, on the 1st and 15th of the month, and also on Monday"),
        ("0 0 */2 * 3", "at 00:00, on odd days of the month, but only on Wednesday"),
        ("0 17 LW * *", "at 17:00, on the last weekday of the month"),
        ("0 17 L 1-3 *", "at 17:00, on the last day of the month, in January to March"),
        ("0 10 * * 1#2", "at 10:00, on the second Monday of the month"),
        ("0 10 1-31 * 1", "at 10:00, every day"),
    ],
)
def test_description(expr, words):
    assert Cron(expr, tz="europe/berlin").describe() == f"{words} (Europe/Berlin)"

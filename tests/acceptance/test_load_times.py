"""Simulated years of loads, against the schedule that is learned from them."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from sentry_dagster.acceptance.load_times import DAY, HOUR, MINUTE, expected_by, remembered

WEEKDAYS, EVERY_DAY = range(5), range(7)


def slots(days, hours, count=365, zone=UTC, start=datetime(2025, 1, 6)):  # noqa: DTZ001
    """The scheduled times of loads on those days of the week, at those local hours."""
    dates = (start + timedelta(days=n) for n in range(count))
    moments = (d + timedelta(hours=h) for d in dates if d.weekday() in days for h in hours)
    return [moment.replace(tzinfo=zone).timestamp() for moment in moments]


def jittered(scheduled, spread, seed):
    chance = random.Random(seed)
    return sorted(at + chance.gauss(0, spread) for at in scheduled)


def deadlines(writes):
    """The time that is learned after each write, from that write and those before it."""
    times = []
    for at in writes:
        times = remembered([*times, at])
        yield expected_by(times, at)


def false_alarms(writes):
    found = list(deadlines(writes))
    assert found[-1], "nothing was learned"
    late = (came for due, came in zip(found, writes[1:], strict=False) if due and came > due)
    return [f"{datetime.fromtimestamp(came, UTC):%a %F %R}" for came in late]


@pytest.mark.parametrize("spread", [0, 10 * MINUTE, HOUR])
@pytest.mark.parametrize("seed", range(3))
def test_a_year_of_weekday_loads_is_never_late_and_any_missed_one_is_within_half_a_day(
    spread, seed
):
    scheduled = slots(WEEKDAYS, [6], zone=ZoneInfo("Europe/Paris"))
    writes = jittered(scheduled, spread, seed)
    assert false_alarms(writes) == []
    # Had the next load not come, the table would have been late at this time.
    waits = [due - at for due, at in zip(deadlines(writes), scheduled[1:], strict=False) if due]
    assert len(waits) >= len(scheduled) - 12
    assert max(waits) <= 12 * HOUR


def test_loads_that_were_missed_do_not_delay_the_next_alarm():
    scheduled = slots(WEEKDAYS, [6])
    missed = set(range(25, len(scheduled) - 1, 15))  # The same weekday, every third week.
    writes = {n: at for n, at in enumerate(jittered(scheduled, 1200, 0)) if n not in missed}
    due = dict(zip(writes, deadlines(writes.values()), strict=True))
    assert all(0 < due[n - 1] - scheduled[n] <= 12 * HOUR for n in missed)
    assert len(false_alarms(list(writes.values()))) == len(missed)


def bursts(seed):
    """A weekday load of two to six commits, a quarter of an hour apart."""
    chance = random.Random(seed)
    starts = jittered(slots(WEEKDAYS, [6], 120), 1200, seed)
    return [start + 900 * n for start in starts for n in range(chance.randint(2, 6))]


def with_manual_loads(seed):
    chance, writes = random.Random(seed), jittered(slots(WEEKDAYS, [6]), 1200, seed)
    return sorted([*writes, *(chance.uniform(writes[0], writes[-1]) for _ in range(25))])


def at_random(seed):
    chance = random.Random(seed)
    return sorted(chance.uniform(0, 365 * DAY) for _ in range(200))


def office_hours(start):
    zone = ZoneInfo("America/New_York")
    return jittered(slots(WEEKDAYS, range(9, 17), 42, zone, start), 120, 0)


MONTHS = [datetime(2024 + n // 12, n % 12 + 1, 1, tzinfo=UTC).timestamp() for n in range(24)]
ORDINARY = {
    "daily": (jittered(slots(EVERY_DAY, [23.9]), HOUR, 0), 36 * HOUR),
    "weekly": (jittered(slots([0], [6]), HOUR, 0), 10.5 * DAY),
    "monthly": (MONTHS, 46 * DAY),
    "every five hours": (jittered(range(0, 30 * DAY, 5 * HOUR), 300, 0), 7.5 * HOUR),
    "several commits": (bursts(0), 4 * DAY),
    "with manual loads": (with_manual_loads(0), 4 * DAY),
    "at random": (at_random(0), 60 * DAY),
    "office hours, into summer time": (office_hours(datetime(2025, 2, 10)), 4 * DAY),  # noqa: DTZ001
    "office hours, into winter time": (office_hours(datetime(2025, 10, 6)), 4 * DAY),  # noqa: DTZ001
}


@pytest.mark.parametrize(("writes", "longest"), ORDINARY.values(), ids=ORDINARY)
def test_other_schedules_raise_no_false_alarm_and_a_stop_is_noticed(writes, longest):
    assert false_alarms(writes) == []
    assert expected_by(remembered(writes), writes[-1]) - writes[-1] <= longest


def test_hourly_loads_are_expected_by_day_and_not_by_night():
    writes = jittered(slots(WEEKDAYS, range(9, 17), 26), 120, 0)

    def wait_after(index):
        known = writes[: len(writes) + index + 1]
        return (expected_by(remembered(known), known[-1]) - known[-1]) / HOUR

    assert 1 < wait_after(-5) < 1.5  # Friday noon.
    assert 17 < wait_after(-9) < 19  # Thursday's last load.
    assert 65 < wait_after(-1) < 67  # Friday's last load.


def test_a_stream_is_remembered_in_bounded_space_and_is_late_within_the_hour():
    times = remembered(range(0, 60 * DAY, MINUTE))
    assert len(times) == 3000
    assert 20 * MINUTE <= expected_by(times, times[-1]) - times[-1] < HOUR


@pytest.mark.parametrize(
    "writes",
    [[], slots(WEEKDAYS, [6], 12), slots(EVERY_DAY, range(24), 10), MONTHS[:7], at_random(0)[:15]],
)
def test_too_little_history_says_nothing(writes):
    assert expected_by(remembered(writes), max(writes, default=0)) is None

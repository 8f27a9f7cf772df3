"""When a cron expression is next due."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from unskew_engine.errors import InputError, quoted, suggestion

FIELDS = 5
HOURS = 24


def next_due(cron: str, timezone: str, after: datetime) -> datetime:
    """The next due time after the given one.

    An expression for every hour runs in each hour that passes, also when the clocks change. Any
    other expression names times on the local clock.
    """
    zone = ZoneInfo(timezone)
    local = after.astimezone(zone)
    if len(CronSim(cron, local).hours) == HOURS:
        times = (due.astimezone(UTC) for due in CronSim(cron, local))
    else:
        times = (_first_moment(due, zone) for due in CronSim(cron, local.replace(tzinfo=None)))
    # In the hour that autumn repeats, a later time on the clock may have passed already.
    return next(due for due in times if due > after)


def _first_moment(clock: datetime, zone: ZoneInfo) -> datetime:
    """When the clock first shows this time, or jumps past it."""
    while True:
        moment = clock.replace(tzinfo=zone, fold=0).astimezone(UTC)
        if moment.astimezone(zone).replace(tzinfo=None) == clock:
            return moment
        clock += timedelta(minutes=1)


def first_due(cron: str, timezone: str, after: datetime) -> datetime:
    if timezone not in (zones := available_timezones()):
        message = f"{quoted(timezone)} is no time zone. {suggestion(timezone, sorted(zones))}"
        raise InputError(message, "timezone")
    example = "Give minute, hour, day, month and weekday, as in '0 6 * * 1'."
    if len(cron.split()) != FIELDS:
        raise InputError(f"A cron expression has {FIELDS} fields. {example}", "cron")
    try:
        return next_due(cron, timezone, after)
    except (CronSimError, ValueError) as error:
        raise InputError(f"{error}. {example}", "cron") from error
    except StopIteration as error:
        raise InputError(f"This time never comes. {example}", "cron") from error

"""When a cron expression is next due."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from unskew_engine.errors import InputError, quoted, suggestion

FIELDS = 5


def next_due(cron: str, timezone: str, after: datetime) -> datetime:
    # In the hour that autumn repeats, cronsim can name a time that has passed.
    times = (due.astimezone(UTC) for due in CronSim(cron, after.astimezone(ZoneInfo(timezone))))
    return next(due for due in times if due > after)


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

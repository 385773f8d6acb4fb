"""A week is named by its Monday, in UTC."""

from datetime import UTC, date, datetime, timedelta
from typing import Literal

Cadence = Literal["weekly", "biweekly", "monthly"]
WEEK = timedelta(weeks=1)
WEEKS_PER_TICK: dict[Cadence, int] = {"weekly": 1, "biweekly": 2, "monthly": 4}


def week_of(moment: date) -> date:
    day = moment.astimezone(UTC).date() if isinstance(moment, datetime) else moment
    return day - timedelta(days=day.weekday())


def this_week() -> date:
    return week_of(datetime.now(UTC))


def weeks_between(first: date, last: date) -> list[date]:
    return [first + n * WEEK for n in range((last - first) // WEEK + 1)]


def is_due(cadence: Cadence, anchor: date, moment: datetime) -> bool:
    # Weeks are counted from an anchor because ISO week parity breaks in a 53-week year.
    return cadence != "biweekly" or (week_of(moment) - week_of(anchor)) // WEEK % 2 == 0

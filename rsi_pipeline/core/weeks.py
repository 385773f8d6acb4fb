"""A week is named by its Monday, in UTC."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from typing import Literal

from rsi_pipeline.core.records import Trace

Cadence = Literal["weekly", "biweekly", "monthly"]
WEEK = timedelta(weeks=1)

LATE_WEEKS = 2  # observed again, for traces that come late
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


def window_start(sizes: Mapping[date, int], last: date, length: int) -> date:
    """`sizes` counts each week's traces. A few stray traces after a gap do not move the window."""

    def start(end: date) -> date:
        return max(end - (length - 1) * WEEK, min([*sizes, end]))

    weeks = sorted((week for week in sizes if week <= last), reverse=True)[:length]
    first, newer = start(last), 0
    for week, earlier in pairwise(weeks):
        newer += sizes[week]
        older = sum(n for other, n in sizes.items() if start(earlier) <= other <= earlier)
        usual = older / sum(start(earlier) <= other <= earlier for other in sizes)
        kept = sum(n for other, n in sizes.items() if first <= other <= earlier)
        if week - earlier > WEEK and (2 * newer < usual or 2 * (newer + kept) < older):
            return start(earlier)
    return first


def week_due(trace: Trace) -> date:
    return week_of(trace.time) if trace.time else this_week()

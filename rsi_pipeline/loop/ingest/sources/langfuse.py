"""Pages through Langfuse's API, from a cursor."""

import time
from base64 import b64encode
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Any

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.rest import Api, secret
from rsi_pipeline._util.text import pick
from rsi_pipeline.config import Langfuse
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Record
from rsi_pipeline.core.weeks import WEEK, this_week
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.intake import LANGFUSE
from rsi_pipeline.loop.ingest.readers.files import read_rows
from rsi_pipeline.store import Store

# Langfuse filters by a span's start, and hears of the span only some time after its end.
OVERLAP = timedelta(hours=1)
DAY = timedelta(days=1)  # so often, a pull looks this much further back: long runs end late
FIELDS = "core,basic,io,model,usage,metadata,trace_context"
# Each route, and its name for the time. A trace's own row goes last: it says that all is there.
ROUTES = {
    4: [("v2/observations", "StartTime")],
    3: [("observations", "StartTime"), ("traces", "Timestamp")],
}

MOST_FAULTS = 100  # of a pull, kept for showing


class Cursor(Record):
    start: datetime
    end: datetime | None = None  # fixed while a window's pages are read
    finished: datetime | None = None  # the end of the last window, until the next is begun
    swept: datetime | None = None  # when a pull last looked a day back
    route: int = 0
    page: str | int | None = None


def pages(
    settings: Langfuse, cursor: Cursor, longest_wait: float
) -> Iterator[tuple[list[Any], Cursor]]:
    """Each page's rows, with the cursor to save once they are stored."""
    api, routes = _api(settings, longest_wait), ROUTES[settings.version]
    end = cursor.end or datetime.now(UTC)
    if not cursor.end and cursor.swept and end >= cursor.swept + DAY:
        cursor = cursor.but(start=min(cursor.start, cursor.swept - DAY), swept=end)
    cursor = cursor.but(end=end, finished=None, swept=cursor.swept or end)
    while cursor.end:
        route, time = routes[cursor.route]
        query: dict[str, Any] = {
            f"from{time}": _iso(cursor.start),
            f"to{time}": _iso(end),
            "limit": settings.page_size,
            "environment": settings.environment,
        }
        if settings.version == 3:
            query |= {"page": (number := int(cursor.page or 1)), "limit": min(query["limit"], 100)}
        else:
            query |= {"cursor": cursor.page, "fields": FIELDS, "expandMetadata": "attributes"}
        reply = api.call("GET", route, params={k: v for k, v in query.items() if v is not None})
        if not isinstance(rows := pick(reply, "data"), list):
            raise RsiError(f"{settings.url} did not answer as Langfuse does. Check langfuse.url.")
        page = pick(reply, "meta.cursor")
        if settings.version == 3:
            page = number + 1 if number < (pick(reply, "meta.totalPages") or 0) else None
        if page and rows and page != cursor.page:
            cursor = cursor.but(page=page)
        elif cursor.route + 1 < len(routes):
            cursor = cursor.but(route=cursor.route + 1, page=None)
        else:
            cursor = Cursor(
                start=max(cursor.start, end - OVERLAP), finished=end, swept=cursor.swept
            )
        yield rows, cursor


def _api(settings: Langfuse, longest_wait: float) -> Api:
    names = settings.public_key_env, settings.secret_key_env
    public, private = (secret("Langfuse", name, "its keys") for name in names)
    return Api(
        "Langfuse",
        f"{settings.url.rstrip('/')}/api/public",
        {"Authorization": f"Basic {b64encode(f'{public}:{private}'.encode()).decode()}"},
        private,
        f"Check {' and '.join(names)}, and the url and version under `langfuse` in agent.yaml.",
        longest_wait,
    )


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def pull_langfuse(
    agent: Agent, store: Store, seconds: float = inf, rest: timedelta = timedelta()
) -> int:
    """Reads pages until there are no more or the time is up. Gives the number of rows."""
    if not (settings := agent.config.langfuse):
        return 0
    place = f"{settings.url} {settings.version} {settings.environment} {settings.public_key_env}"
    until, rows = time.monotonic() + seconds, 0
    with store.working_on("pull"):
        # The first pull takes what one round reads, and not years of history.
        first = max(agent.first_week, this_week() - agent.config.search.window_weeks * WEEK)
        saved = store.marks.get(place) or {"start": datetime(*first.timetuple()[:3], tzinfo=UTC)}
        if (start := Cursor(**saved)).finished and datetime.now(UTC) < start.finished + rest:
            return 0
        for page, cursor in pages(settings, start, min(seconds / 2, 120)):
            if bad := intake.keep(agent, store, LANGFUSE, read_rows(LANGFUSE, page)):
                known = dict.fromkeys([*store.traces.bad_rows([LANGFUSE]), *bad])
                store.traces.note_file(LANGFUSE, "", list(known)[-MOST_FAULTS:])
            store.marks.set(place, cursor.model_dump(mode="json"))
            rows += len(page)
            if cursor.end:
                say(f"Pulled {rows:,} rows from Langfuse so far.")
            if time.monotonic() > until:
                break
    return rows

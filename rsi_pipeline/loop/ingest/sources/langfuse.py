"""Pages through Langfuse's API, one window of time after another."""

from base64 import b64encode
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.rest import Api, secret
from rsi_pipeline._util.text import pick
from rsi_pipeline.config.sources import Langfuse
from rsi_pipeline.core.records import Record
from rsi_pipeline.loop.ingest.values import Json

NAME = "Langfuse"
# Langfuse filters by a span's start, and hears of the span only some time after its end.
OVERLAP = timedelta(hours=1)
DAY = timedelta(days=1)  # once a day, a pull looks a day further back, for runs that took hours
FIELDS = "core,basic,io,model,usage,metadata,trace_context"
# Each route, and its name for the time. Traces follow spans, as their rows mark runs as whole.
ROUTES = {
    4: [("v2/observations", "StartTime"), ("v3/scores", "Timestamp")],
    3: [("observations", "StartTime"), ("traces", "Timestamp"), ("scores", "Timestamp")],
}


class Cursor(Record):
    start: datetime
    end: datetime | None = None  # fixed while a window's pages are read
    swept: datetime | None = None  # when a pull last looked a day back
    route: int = 0
    page: str | int | None = None


def cursor_name(settings: Langfuse) -> str:
    return f"{settings.url} {settings.version} {settings.environment} {settings.public_key_env}"


def pages(settings: Langfuse, saved: Json, max_wait: float) -> Iterator[tuple[list[Any], Json]]:
    api, routes, cursor = _api(settings, max_wait), ROUTES[settings.version], Cursor(**saved)
    end = cursor.end or datetime.now(UTC)
    if not cursor.end and cursor.swept and end >= cursor.swept + DAY:
        cursor = cursor.but(start=min(cursor.start, cursor.swept - DAY), swept=end)
    cursor = cursor.but(end=end, swept=cursor.swept or end)
    while cursor.end:
        route, time = routes[cursor.route]
        query: Json = {
            f"from{time}": _iso(cursor.start),
            f"to{time}": _iso(end),
            "limit": settings.page_size,
            "environment": settings.environment,
        }
        if settings.version == 3:
            query |= {"page": (number := int(cursor.page or 1)), "limit": min(query["limit"], 100)}
        elif route.endswith("scores"):
            query |= {"cursor": cursor.page, "fields": "details,subject"}
        else:
            query |= {"cursor": cursor.page, "fields": FIELDS, "expandMetadata": "attributes"}
        if route.endswith("scores"):  # the others are an evaluator's or an annotator's
            query |= {"source": "API", "limit": min(query["limit"], 100)}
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
            cursor = Cursor(start=max(cursor.start, end - OVERLAP), swept=cursor.swept)
        yield rows, cursor.model_dump(mode="json")


def _api(settings: Langfuse, max_wait: float) -> Api:
    names = settings.public_key_env, settings.secret_key_env
    public, private = (secret(NAME, name, "its keys") for name in names)
    url = f"{settings.url.rstrip('/')}/api/public"
    headers = {"Authorization": f"Basic {b64encode(f'{public}:{private}'.encode()).decode()}"}
    fix = f"Check {' and '.join(names)}, and the url and version under `langfuse` in agent.yaml."
    return Api(NAME, url, headers, private, fix, max_wait)


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

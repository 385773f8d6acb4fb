"""Completes requests to OpenAI's Responses API, which may hold only what is new."""

from contextlib import suppress
from typing import NamedTuple

from rsi_pipeline._util.text import pick
from rsi_pipeline.loop.ingest.chats.logs import request_in, response_in
from rsi_pipeline.loop.ingest.readers.rows import FILLED_IN, identity_of
from rsi_pipeline.loop.ingest.readers.text_files import Rows
from rsi_pipeline.loop.ingest.values import MISSHAPEN, Json

MOST_KNOWN = 20_000  # ids


class Earlier(NamedTuple):
    items: list[Json]  # of the request, and then of the response
    row: str
    conversation: str | None  # the row that ended the first turn, if this is of a later one


def with_earlier_items(rows: Rows) -> Rows:
    """Adds to each request the items of the earlier rows that it continues."""
    known: dict[str, Earlier] = {}  # by the ids of a response, its items and its conversation
    for number, row in rows:
        with suppress(*MISSHAPEN):  # reported when the row is read
            if isinstance(row, dict) and row.keys() & {"request", "body"}:
                row = _continued(row, known)
        yield number, row
        while len(known) > MOST_KNOWN:
            del known[next(iter(known))]


def _continued(row: Json, known: dict[str, Earlier]) -> Json:
    request = dict(request_in(row))
    if "input" in row or not (given := request.get("input")):
        return row
    given = [{"role": "user", "content": given}] if isinstance(given, str) else given
    items = [_referred_to(item, known) for item in given]
    is_new_turn = any(item.get("role") == "user" for item in items)
    stored = pick(request, "conversation.id") or request.get("conversation")
    calls = (item.get("call_id") or item.get("approval_request_id") for item in items)
    links = [request.get("previous_response_id"), stored, *(() if is_new_turn else calls)]
    conversation = stored
    if earlier := next((known[link] for link in links if link in known), None):
        items = earlier.items + items
        conversation = stored or earlier.conversation or (earlier.row if is_new_turn else None)
        request.pop("previous_response_id", None)
    response = response_in(row)
    made = pick(response, "output") or []
    if request.get("store") is not False:
        ids = [pick(response, "id"), stored, *(i.get(k) for i in made for k in ("id", "call_id"))]
        own = Earlier(items + made, identity_of(row), conversation)
        known.update(dict.fromkeys(filter(None, ids), own))
    if items == given and not conversation:
        return row
    added = {"conversation_id": row.get("conversation_id") or conversation}
    return row | {FILLED_IN: added | {"request": request | {"input": items}}}


def _referred_to(item: Json, known: dict[str, Earlier]) -> Json:
    if item.get("type") != "item_reference" or not (earlier := known.get(item.get("id", ""))):
        return item
    return next((each for each in earlier.items if each.get("id") == item["id"]), item)

"""Stores once what traces repeat: prompts, tools, and the earlier turns of a conversation.

A list becomes a chain of pieces, each named by a digest of itself and of all before it. A trace
names only the last. So a conversation that was logged request by request adds only what is new.
"""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import sqlalchemy as sa
from more_itertools import chunked

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.transcripts import SYSTEM
from rsi_pipeline.store.database import MOST_PARAMETERS, AgentRows, Row
from rsi_pipeline.store.tables import agents, pieces, traces

Body = dict[str, Any]
ENDS = "ends"  # the key of a trace's body that names the last piece of each list
LISTS = ("history", "prompt", "setups", "system", "earlier")


class Pieces(AgentRows):
    def packed(self, db: sa.Connection, rows: list[Row]) -> list[Row]:
        """Stores the pieces of these traces' rows, and gives the rows without them."""
        made: dict[str, Row] = {}

        def chain(items: list[Any]) -> str:
            last = ""
            for item in items:
                parent, last = last, digest(last, item, length=24)
                made[last] = {"agent": self.agent, "id": last, "parent": parent, "body": [item]}
            return last

        def packed(body: Body) -> Body:
            lists, rest = _parted(body)
            return rest | {ENDS: {name: chain(items) for name, items in lists.items() if items}}

        rows = [{**row, "body": packed(row["body"])} for row in rows]
        if made:
            self._hold(db)
            db.execute(self.db.adding(pieces), list(made.values()))
        return rows

    def traces(self, bodies: list[Body]) -> list[Trace]:
        """Leaves out a trace that has been erased since its body was read."""
        known: dict[str, tuple[str, Any]] = {}
        ends = {end for body in bodies for end in body.get(ENDS, {}).values()}
        for part in chunked(ends, MOST_PARAMETERS):
            query = self.select(pieces, pieces.c.id, pieces.c.parent, pieces.c.body)
            found = self.db.read(query.where(pieces.c.id.in_(self._leading_to(part))))
            known |= {name: (parent, item) for name, parent, (item,) in found}

        def chain(name: str) -> list[Any]:
            items = []
            while name:
                name, item = known[name]
                items.append(item)
            return items[::-1]

        return [
            Trace.model_validate(_whole(body, {name: chain(end) for name, end in own.items()}))
            for body in bodies
            if known.keys() >= {*(own := body.get(ENDS, {})).values()}
        ]

    def sweep(self, db: sa.Connection) -> None:
        """Deletes the pieces that no trace uses."""
        self._hold(db)
        used = self.select(traces, traces.c.body[ENDS].label(ENDS)).where(~traces.c.expired).cte()
        ends = sa.union(*(sa.select(used.c[ENDS][name].as_string()) for name in LISTS))
        unused = self.select(pieces, pieces.c.id).except_(self._leading_to(ends))
        db.execute(self.delete(pieces, pieces.c.id.in_(unused)))

    def _leading_to(self, ends: Iterable[str] | sa.CompoundSelect) -> sa.Select:
        """The ids of these pieces, and of all before them."""
        last, before = pieces.alias(), pieces.alias()
        start = sa.select(last.c.id, last.c.parent)
        found = start.where(last.c.agent == self.agent, last.c.id.in_(ends)).cte(recursive=True)
        step = sa.select(before.c.id, before.c.parent).join(found, before.c.id == found.c.parent)
        return sa.select(found.union(step.where(before.c.agent == self.agent)).c.id)

    def _hold(self, db: sa.Connection) -> None:
        """Until the transaction ends, so that no sweep takes a piece that is about to be used."""
        db.execute(self.update(agents).values(folder=agents.c.folder))


def _parted(body: Body) -> tuple[dict[str, list[Any]], Body]:
    lists, rest = {"history": body["history"]}, Body(body, history=[])
    if transcript := body["transcript"]:
        messages, requests = transcript["messages"], transcript["requests"]
        # A prompt that holds the time must not keep two requests from sharing what follows it.
        system = list(takewhile(lambda message: message["role"] in SYSTEM, messages))
        own = max(requests[0]["start"] - 1 if requests else 0, len(system))
        lists |= {"system": system, "earlier": messages[len(system) : own]}
        lists |= {"setups": transcript["setups"], "prompt": list(filter(None, [body["prompt"]]))}
        rest |= {"prompt": None, "transcript": {"messages": messages[own:], "requests": requests}}
    return lists, rest


def _whole(body: Body, lists: dict[str, list[Any]]) -> Body:
    if transcript := body.get("transcript"):
        messages = [*lists.get("system", []), *lists.get("earlier", []), *transcript["messages"]]
        body = body | {"transcript": transcript | {"messages": messages, "setups": lists["setups"]}}
    whole = {"history": lists.get("history"), "prompt": "".join(lists.get("prompt", []))}
    return body | {name: value for name, value in whole.items() if value}

"""The cache of model replies, what was paid, and how fast each model may be called."""

import threading
import time
from dataclasses import asdict, fields

import sqlalchemy as sa

from rsi_pipeline._util.text import digest
from rsi_pipeline.config import Model, Role
from rsi_pipeline.core.records import Cost
from rsi_pipeline.models.replies import Reply
from rsi_pipeline.store.database import AgentRows, Database, Row
from rsi_pipeline.store.tables import budgets, calls, paces, replies

UNITS = ("calls", "tokens", "dollars")


class Ledger(AgentRows):
    def __init__(self, database: Database, agent: str, run: str) -> None:
        super().__init__(database, agent)
        self.run = run
        self.work = ""  # what the calls from now on are for
        self._writing = threading.Lock()  # SQLite's own wait for a writer is a growing sleep
        # Built once, because every model call runs them.
        self._find_reply = self.select(replies).where(replies.c.key == sa.bindparam("key"))
        self._add_reply, self._add_call = database.putting(replies, ["at", "body"]), calls.insert()
        more = {unit: budgets.c[unit] + sa.bindparam(f"more_{unit}") for unit in UNITS}
        self._charge = self.update(budgets, budgets.c.run == run).values(more)
        self._held = self._charge.returning(*(budgets.c[unit] for unit in UNITS))
        of_model = paces.c.model == sa.bindparam("name")
        self._find_pause = sa.select(paces.c.paused_until).where(of_model)

    def cached(self, key: str) -> Reply | None:
        with self.db.transaction() as connection:
            body = connection.scalar(self._find_reply, {"key": key})
        known = [field.name for field in fields(Reply) if field.name in (body or {})]
        return Reply(**{name: body[name] for name in known}) if body else None

    def hold(self, worst: Cost, caps: dict[str, float]) -> str | None:
        """Reserves a call's worst cost, or names the cap that it would pass.

        What a killed process had reserved stays reserved, as its calls may have been billed.
        """
        with self._writing, self.db.transaction() as connection:
            while not (row := connection.execute(self._held, _more(worst, Cost())).first()):
                start = {"agent": self.agent, "run": self.run} | dict.fromkeys(UNITS, 0)
                connection.execute(self.db.adding(budgets), start)
            passed = (unit for unit, cap in caps.items() if round(getattr(row, unit), 9) > cap)
            if short := next(passed, None):
                connection.rollback()
        return short

    def record(self, key: str, role: Role, cost: Cost, reply: Reply | None, held: Cost) -> None:
        call = {"agent": self.agent, "run": self.run, "work": self.work, "role": role}
        with self._writing, self.db.transaction() as connection:
            if reply:
                connection.execute(self._add_reply, self._reply(key, reply))
            connection.execute(self._add_call, call | cost.model_dump(exclude={"calls"}))
            connection.execute(self._charge, _more(cost, held))

    def release(self, held: Cost) -> None:
        """Gives back what was reserved for a call that was not made."""
        with self._writing, self.db.transaction() as connection:
            connection.execute(self._charge, _more(Cost(), held))

    def keep(self, key: str, reply: Reply) -> None:
        """Caches a run of the user's own agent, whose cost is not known here."""
        self.db.add(replies, [self._reply(key, reply)])

    def wait_for_turn(self, model: Model, stopped: threading.Event) -> None:
        while not stopped.is_set():
            if model.calls_per_minute:
                gap = 60 / model.calls_per_minute
                turn = self._push(model, "next_turn", time.time(), gap) - gap
                stopped.wait(max(turn - time.time(), 0))
            with self.db.transaction() as connection:
                until = connection.scalar(self._find_pause, {"name": _name(model)}) or 0
            if (left := until - time.time()) <= 0:
                return
            stopped.wait(left)

    def pause(self, model: Model, seconds: float) -> None:
        self._push(model, "paused_until", time.time() + seconds, 0)

    def _push(self, model: Model, name: str, at_least: float, then: float) -> float:
        column = paces.c[name]
        later = sa.case((column > at_least, column), else_=at_least) + then
        first = {"model": _name(model), "next_turn": 0, "paused_until": 0, name: at_least + then}
        push = self.db.insert(paces).values(first)
        push = push.on_conflict_do_update(index_elements=["model"], set_={name: later})
        return self.db.read(push.returning(column))[0][0]

    def _reply(self, key: str, reply: Reply) -> Row:
        return {"agent": self.agent, "key": key, "at": time.time(), "body": asdict(reply)}

    def spent(self, work: str | None = None) -> Cost:
        """What this run has spent, in all or on one piece of work."""
        of_work = sa.true() if work is None else calls.c.work == work
        return self._sum(calls.c.run == self.run, of_work)

    def cost_of(self, works: list[str]) -> Cost:
        """What all runs have spent on these pieces of work."""
        return self._sum(calls.c.work.in_(works))

    def _sum(self, *conditions: sa.ColumnElement[bool]) -> Cost:
        totals = [sa.func.count(), sa.func.count(calls.c.dollars)]
        sums = [sa.func.sum(calls.c.tokens), sa.func.sum(calls.c.dollars)]
        query = self.select(calls, *totals, *sums).where(*conditions)
        made, priced, tokens, dollars = self.db.read(query)[0]
        dollars = (dollars or 0) if priced == made else None
        return Cost(calls=made, tokens=tokens or 0, dollars=dollars)


def _more(cost: Cost, less: Cost) -> dict[str, float]:
    return {f"more_{u}": (getattr(cost, u) or 0) - (getattr(less, u) or 0) for u in UNITS}


def _name(model: Model) -> str:
    return digest(model.name, model.api_base)  # an address may hold a key

"""The cache of model replies, and the record of what was paid."""

from dataclasses import asdict

import sqlalchemy as sa

from rsi_pipeline.config import Role
from rsi_pipeline.models.provider import Reply
from rsi_pipeline.records import Cost
from rsi_pipeline.store.database import AgentRows, Database
from rsi_pipeline.store.tables import calls, replies


class Ledger(AgentRows):
    def __init__(self, database: Database, agent: str, run: str) -> None:
        super().__init__(database, agent)
        self.run = run
        self.work = ""  # what the calls from now on are for
        # Built once, because every model call runs them.
        self._find_reply = self.select(replies).where(replies.c.key == sa.bindparam("key"))
        self._add_reply, self._add_call = database.adding(replies), calls.insert()

    def cached(self, key: str) -> Reply | None:
        with self.db.transaction() as connection:
            body = connection.scalar(self._find_reply, {"key": key})
        return Reply(**body) if body else None

    def record(self, key: str, role: Role, cost: Cost, reply: Reply | None) -> None:
        call = {"agent": self.agent, "run": self.run, "work": self.work, "role": role}
        with self.db.transaction() as connection:
            if reply:
                row = {"agent": self.agent, "key": key, "body": asdict(reply)}
                connection.execute(self._add_reply, row)
            connection.execute(self._add_call, call | cost.model_dump(exclude={"calls"}))

    def keep(self, key: str, reply: Reply) -> None:
        """For a run of the user's own agent, whose cost is not known here."""
        self.db.add(replies, [{"agent": self.agent, "key": key, "body": asdict(reply)}])

    def spent(self, work: str | None = None) -> Cost:
        """In this run."""
        return self._sum(
            calls.c.run == self.run, sa.true() if work is None else calls.c.work == work
        )

    def cost_of(self, works: list[str]) -> Cost:
        """In all runs."""
        return self._sum(calls.c.work.in_(works))

    def _sum(self, *conditions: sa.ColumnElement[bool]) -> Cost:
        totals = [sa.func.count(), sa.func.count(calls.c.dollars)]
        sums = [sa.func.sum(calls.c.tokens), sa.func.sum(calls.c.dollars)]
        query = self.select(calls, *totals, *sums).where(*conditions)
        made, priced, tokens, dollars = self.db.read(query)[0]
        return Cost(
            calls=made, tokens=tokens or 0, dollars=(dollars or 0) if priced == made else None
        )

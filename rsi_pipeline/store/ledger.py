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

    def cached(self, key: str) -> Reply | None:
        found = self.bodies(self.select(replies).where(replies.c.key == key))
        return Reply(**found[0]) if found else None

    def record(self, key: str, role: Role, cost: Cost, reply: Reply | None) -> None:
        if reply:
            self.db.add(replies, [{"agent": self.agent, "key": key, "body": asdict(reply)}])
        call = {"agent": self.agent, "run": self.run, "work": self.work, "role": role}
        self.db.write(calls.insert(), [call | {"tokens": cost.tokens, "dollars": cost.dollars}])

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

"""Moves rows to an agent's or a dimension's new name. It goes by columns, so it misses no table."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from rsi_pipeline.core.records import FEEDBACK
from rsi_pipeline.store import tables as t
from rsi_pipeline.store.marks import ERASED
from rsi_pipeline.store.weekly import WeeklyRows

BATCH = 500
OWNED = [table for table in t.metadata.sorted_tables if "agent" in table.c]
# These tables hold outside data, in which a key named `dimension` must not be changed.
FOREIGN = (t.traces, t.pieces, t.spans, t.replies, t.failures, t.feedback)


@dataclass(frozen=True)
class Substitution:
    """Replaces names throughout a row and its JSON."""

    values: Mapping[str, Mapping[str, str]]  # by key or column, each old value and its new one
    dimensions: Set[str] = frozenset()  # a dict with only these keys has its keys replaced too

    def applied(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            is_by_dimension = value.keys() <= self.dimensions
            keys = self.values.get("dimension", {}) if is_by_dimension else {}
            return {
                keys.get(name, name): self.applied(item, "" if is_by_dimension else name)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self.applied(item, key) for item in value]
        return self.values.get(key, {}).get(value, value) if isinstance(value, str) else value


class Renaming(WeeklyRows):
    def tables_in_use(self) -> set[str]:
        return {
            table.name
            for table in OWNED
            if table is not t.agents
            if self.db.read(sa.select(table.c.agent).where(self.owned(table)).limit(1))
        }

    def dimensions(self) -> set[str]:
        tables = [table for table in OWNED if "dimension" in table.c]
        queries = (self.select(table, table.c.dimension).distinct() for table in tables)
        return {name for query in queries for name in self.bodies(query)} - {FEEDBACK}

    def agent_to(self, new: str, *, replace: bool) -> dict[str, int]:
        """Gives the rows moved, by table. `replace` says who wins where both names have a row."""
        moved = Counter[str]()
        with self.db.transaction() as db:
            for table in OWNED:
                owners = sa.select(table.c.agent).where(self.owned(table)).distinct()
                for owner in db.scalars(owners).all():
                    target = new + owner.removeprefix(self.agent)
                    loser, winner = (target, owner) if replace else (owner, target)
                    db.execute(_delete_duplicates(table, loser, winner))
                    change = table.update().where(table.c.agent == owner).values(agent=target)
                    moved[table.name] += db.execute(change).rowcount
            db.execute(t.summaries.delete().where(t.summaries.c.agent == new))
        return {name: n for name, n in moved.items() if name != t.summaries.name}

    def copy_erasures(self, new: str) -> None:
        query = self.select(t.marks, t.marks).where(t.marks.c.name.startswith(ERASED))
        self.db.add(t.marks, [row._asdict() | {"agent": new} for row in self.db.read(query)])

    def same_issues(self, old: str, new: str) -> dict[str, str]:
        """For each issue found under the new name, the old one that most of its traces had."""
        before, after = t.diagnoses.alias(), t.diagnoses.alias()
        pair = after.c.issue_id, before.c.issue_id
        query = (
            sa.select(*pair)
            .where(before.c.agent == self.agent, after.c.agent == self.agent)
            .where(before.c.trace_id == after.c.trace_id, *(c.is_not(None) for c in pair))
            .where(before.c.dimension == old, after.c.dimension == new)
        )
        return dict(self.db.read(query.group_by(*pair).order_by(sa.func.count(), *pair)))

    def dimension_to(self, old: str, names: Substitution) -> dict[str, int]:
        """Gives the rows changed, by table. Where the new name has a row already, that stays."""
        changed = {}
        with self.changing(self._versions()) as db:
            db.execute(t.summaries.delete().where(self.owned(t.summaries)))
            for table in OWNED:
                if "dimension" in table.primary_key.columns:
                    changed[table.name] = self._move(db, table, old, names)
                elif "body" in table.c and table not in FOREIGN:
                    changed[table.name] = self.rewrite(db, table, names.applied)
        return {name: n for name, n in changed.items() if n}

    def _move(self, db: sa.Connection, table: sa.Table, old: str, names: Substitution) -> int:
        theirs = self.owned(table) & (table.c.dimension == old)
        found = db.execute(table.select().where(theirs).execution_options(yield_per=BATCH))
        for rows in found.mappings().partitions():
            db.execute(self.db.adding(table), [names.applied(dict(row)) for row in rows])
        return db.execute(table.delete().where(theirs)).rowcount


def _delete_duplicates(table: sa.Table, loser: str, winner: str) -> sa.Delete:
    other = table.alias()
    same = [other.c[key.name] == key for key in table.primary_key if key.name != "agent"]
    twin = sa.exists().where(other.c.agent == winner, *same)
    return table.delete().where(table.c.agent == loser, twin)

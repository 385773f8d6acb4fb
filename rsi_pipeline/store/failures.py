"""Failures, their clusters, and the actions taken on them."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from rsi_pipeline.core.failures import Action, Cluster, Failure, Parcel
from rsi_pipeline.store.database import AgentRows, Row
from rsi_pipeline.store.marks import Marks
from rsi_pipeline.store.tables import actions, clusters, failures, tallies

EVER = datetime.fromtimestamp(0, UTC)


class Size(NamedTuple):
    failures: int
    processes: int
    first: datetime
    last: datetime


class Failures(AgentRows):
    def add(self, parcel: Parcel) -> None:
        """A parcel may come twice, and the second time with its labels."""
        erased = Marks(self.db, self.agent).erased((f.subject, f.trace_id) for f in parcel.failures)
        kept = [f for f in parcel.failures if (f.subject, f.trace_id) not in erased]
        self.db.add(failures, [self._row(failure) for failure in kept])
        for failure in parcel.failures:
            self.label(failure)
        rows = [
            {"agent": self.agent, "at": t.time.timestamp(), **t.model_dump(exclude={"time"})}
            for t in parcel.tallies
        ]
        self.db.add(tallies, rows)

    def label(self, failure: Failure) -> None:
        """Stores its label, unless it has one already."""
        if failure.label:
            self.change(failure, failures.c.cause.is_(None))

    def change(self, failure: Failure, *only_if: sa.ColumnElement[bool]) -> None:
        change = self.update(failures, failures.c.id == failure.id, *only_if)
        self.db.write(change.values(self._row(failure)))

    def place(self, failure: Failure, cluster: Cluster) -> None:
        """Puts it in the cluster, unless a person has corrected its cause meanwhile."""
        self.db.add(clusters, [self.row(cluster, "id")])
        self.change(failure.but(cluster=cluster.id), failures.c.cause == failure.cause)

    def get(self, failure_id: str) -> Failure | None:
        return next(iter(self._where(failures.c.id == failure_id)), None)

    def unlabelled(self, before: datetime, most: int) -> list[Failure]:
        waiting = failures.c.cluster.is_(None) & failures.c.cause.is_(None)
        return self._where(waiting & (failures.c.at <= before.timestamp()), most)

    def ungrouped(self, most: int) -> list[Failure]:
        return self._where(failures.c.cluster.is_(None) & failures.c.cause.is_not(None), most)

    def waiting(self) -> int:
        query = self.select(failures, sa.func.count()).where(failures.c.cluster.is_(None))
        return self.bodies(query)[0]

    def corrected(self) -> list[Failure]:
        return self._where(failures.c.corrected.is_not(None))

    def newest(self, cluster: str, most: int, skip: int = 0) -> list[Failure]:
        query = self.select(failures).where(failures.c.cluster == cluster)
        query = query.order_by(failures.c.at.desc(), failures.c.id).offset(skip).limit(most)
        return self.records(Failure, query)

    def times(self, cluster: str, since: datetime = EVER) -> dict[str, datetime]:
        """By id, oldest first."""
        query = self.select(failures, failures.c.id, failures.c.at).order_by(failures.c.at)
        query = query.where(failures.c.cluster == cluster, failures.c.at >= since.timestamp())
        return {name: datetime.fromtimestamp(at, UTC) for name, at in self.db.read(query)}

    def sizes(self, since: datetime = EVER, cluster: str | None = None) -> dict[str, Size]:
        at, count = failures.c.at, sa.func.count
        found = count(), count(failures.c.process.distinct()), sa.func.min(at), sa.func.max(at)
        wanted = failures.c.cluster == cluster if cluster else failures.c.cluster.is_not(None)
        query = self.select(failures, failures.c.cluster, *found).group_by(failures.c.cluster)
        rows = self.db.read(query.where(wanted, at >= since.timestamp()))
        return {
            name: Size(n, processes, *(datetime.fromtimestamp(end, UTC) for end in ends))
            for name, n, processes, *ends in rows
        }

    def runs(self, site: str | None, start: datetime, end: datetime) -> int:
        query = self.select(tallies, sa.func.sum(tallies.c.runs))
        query = query.where(tallies.c.at >= start.timestamp(), tallies.c.at < end.timestamp())
        return self.bodies(query if site is None else query.where(tallies.c.site == site))[0] or 0

    def clusters(self) -> dict[str, Cluster]:
        found = self.records(Cluster, self.select(clusters).order_by(clusters.c.id))
        return {cluster.id: cluster for cluster in found}

    def save_cluster(self, cluster: Cluster) -> None:
        self.db.put(clusters, [self.row(cluster, "id")])

    def _where(self, condition: Any, most: int | None = None) -> list[Failure]:
        query = self.select(failures).where(condition).order_by(failures.c.at, failures.c.id)
        return self.records(Failure, query.limit(most))

    def _row(self, failure: Failure) -> Row:
        columns = ("id", "process", "subject", "cause", "corrected", "cluster")
        return self.row(failure, *columns, at=failure.time.timestamp())


class Actions(AgentRows):
    """Each decision about a cluster, with who made it and when."""

    def save(self, action: Action) -> Action:
        self.db.put(actions, [self.row(action, "id", at=action.time.timestamp())])
        return action

    def get(self, action_id: str) -> Action | None:
        return self.first(Action, self.select(actions).where(actions.c.id == action_id))

    def all(self) -> list[Action]:
        """Oldest first."""
        return self.records(Action, self.select(actions).order_by(actions.c.at))

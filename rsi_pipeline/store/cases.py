"""The regression set."""

from rsi_pipeline.core.records import Case
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import cases


class Cases(AgentRows):
    def add(self, new: list[Case]) -> None:
        """A case that a person retired stays retired."""
        self.db.add(cases, [self.row(case, "trace_id", "dimension") for case in new])

    def save(self, changed: list[Case]) -> None:
        self.db.put(cases, [self.row(case, "trace_id", "dimension") for case in changed])

    def all(self) -> list[Case]:
        query = self.select(cases).order_by(cases.c.trace_id, cases.c.dimension)
        return self.records(Case, query)

"""Small facts that outlast a run: where a source was left off, what was sent, who is erased."""

from collections.abc import Callable, Iterable
from typing import Any

from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import marks
from rsi_pipeline.text import digest


class Marks(AgentRows):
    def get(self, name: str) -> Any:
        return next(iter(self.bodies(self.select(marks).where(marks.c.name == name))), None)

    def set(self, name: str, value: Any) -> None:
        self.db.put(marks, [{"agent": self.agent, "name": name, "body": value}])

    def erase(self, names: Iterable[str]) -> None:
        rows = [{"agent": self.agent, "name": f"erased {digest(n)}", "body": True} for n in names]
        self.db.add(marks, rows)

    def erased(self) -> Callable[..., bool]:
        """Tells, by subject or by id, what must not come back when it is read or sent again."""
        query = self.select(marks, marks.c.name).where(marks.c.name.startswith("erased "))
        known = frozenset(self.bodies(query))
        return lambda subject, trace_id="": (
            bool(known)
            and any(f"erased {digest(name)}" in known for name in (subject, f"trace {trace_id}"))
        )

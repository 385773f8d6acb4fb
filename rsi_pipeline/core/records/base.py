"""The base classes of the records, and what a piece of work cost."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from rsi_pipeline._util.text import count


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Keyed(Record):
    """A record about one dimension of one trace."""

    trace_id: str
    dimension: str

    @property
    def key(self) -> tuple[str, str]:
        return self.trace_id, self.dimension


class Cost(Record):
    calls: int = 0
    tokens: int = 0
    dollars: float | None = None  # None where a model's price is unknown

    def __str__(self) -> str:
        if not self.calls:
            return "no model calls"
        unpriced = "price unknown" if self.dollars is None else "no charge"
        price = f"${self.dollars:,.4f}" if self.dollars else unpriced
        return f"{count(self.calls, 'call')}, {self.tokens:,} tokens, {price}"

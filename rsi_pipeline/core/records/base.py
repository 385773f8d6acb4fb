"""The base of every record, and what a piece of work cost."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from rsi_pipeline._util.text import count


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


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

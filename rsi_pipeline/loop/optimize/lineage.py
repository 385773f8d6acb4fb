"""What a search has tried: each wording that reached dev, and the edits that made it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rsi_pipeline.core.records import Attempt, Blame
from rsi_pipeline.loop.optimize.problem import Target
from rsi_pipeline.loop.optimize.race import Edit
from rsi_pipeline.loop.optimize.wording import Wording


@dataclass(frozen=True)
class Origin:
    edits: list[Edit]  # all since the baseline
    parent: Wording | None = None
    turn: Sequence[Target] = ()


@dataclass
class Lineage:
    origins: dict[Wording, Origin]
    edits: list[Edit] = field(default_factory=list)  # winners and losers
    unusable: list[Attempt] = field(default_factory=list)
    blames: dict[str, Blame] = field(default_factory=dict)  # by issue, from its first turn
    turns: int = 0
    took_spare_rows: bool = False  # every wording has run on them, so they count as dev

    def add(self, child: Wording, parent: Wording, edits: list[Edit], turn: list[Target]) -> None:
        self.origins.setdefault(child, Origin([*self.origins[parent].edits, *edits], parent, turn))

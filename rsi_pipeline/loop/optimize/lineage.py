"""What a search has tried: each wording that reached dev, and the edits that made it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rsi_pipeline.core.records import Attempt, Blame
from rsi_pipeline.loop.optimize.problem import Target
from rsi_pipeline.loop.optimize.race import Edit
from rsi_pipeline.loop.optimize.wording import Wording


@dataclass(frozen=True)
class Origin:
    edits: list[Edit]  # all since the baseline
    parents: Sequence[Wording] = ()  # two, if it is a merge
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
        self.origins.setdefault(
            child, Origin([*self.origins[parent].edits, *edits], [parent], turn)
        )

    def add_merge(self, child: Wording, parents: list[Wording]) -> None:
        """It has the edits of both, less those in a component that was taken from the other."""
        edits = []
        for edit in dict.fromkeys(e for parent in parents for e in self.origins[parent].edits):
            lost = [
                r for r in edit.rules if not child.shows(r) and any(p.shows(r) for p in parents)
            ]
            kept = [rule for rule in edit.rules if rule not in lost]
            edits += [replace(edit, rules=kept) if lost else edit] * bool(kept)
        self.origins.setdefault(child, Origin(edits, parents))

"""What agreement is computed from, whether it comes from a file or from the store."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Rating:
    """One score, and what people gave the same row."""

    subject: str
    dimension: str
    judge: float
    people: list[float] = field(default_factory=list)
    probability: float | None = 1  # of being drawn at random. None: it was chosen for tuning
    cause: str | None = None
    causes: list[str] = field(default_factory=list)  # by people
    current: bool = True  # among the rows whose quality is estimated

    @property
    def weight(self) -> float:
        return 1 / (self.probability or 1)

    @property
    def is_random(self) -> bool:
        """Whether it is a reviewed random row. Rows chosen for being hard would bias a figure."""
        return bool(self.people) and self.probability is not None

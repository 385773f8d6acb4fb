"""How the steps of the loop work, and what they may spend."""

from pydantic import Field, PositiveFloat, PositiveInt

from rsi_pipeline.config.settings import Settings

MIN_KAPPA = 0.4  # where "moderate" agreement starts, by custom
MOST_SHARDS = 64  # of a week
SHORT_VIEW = 24_000  # characters of a trace for people, and for the slow local model


class Budget(Settings):
    calls: PositiveInt | None = 5000
    """Hard cap on model calls in one run, retries included. Each step gets a share of each cap."""
    tokens: PositiveInt | None = None
    """Hard cap on tokens in one run."""
    dollars: PositiveFloat | None = None
    """Hard cap on dollars in one run."""
    rollouts: PositiveInt = 400
    """Runs of the agent that the search for a candidate may use."""
    search_tokens: PositiveInt | None = None
    """Tokens within which the search plans to end."""
    traces_per_week: PositiveInt | None = None
    """Judge no larger a sample of a week than this, even where the budget would allow it."""


class Judging(Settings):
    votes: PositiveInt = 3
    """Judgments for each score that a model gives."""
    max_characters: int | None = Field(None, ge=1000)
    """How much of a trace a judge is shown. Default: what its context holds."""
    screen: bool = True
    """Where a week is only sampled, let a small classifier pick a third of what L1 judges."""
    shard_traces: PositiveInt = 1000
    """A week with more is judged in shards, which spread over workers."""

    @property
    def short_view(self) -> int:
        return self.max_characters or SHORT_VIEW


class Memory(Settings):
    max_tokens: int = Field(300, ge=0)
    """How much L2 is shown of earlier causes."""
    team: str | None = None
    """Agents in one store that name the same team see each other's causes."""


class Search(Settings):
    window_weeks: PositiveInt = 8
    """A round reads this many weeks, ending with the newest trace."""
    issues: PositiveInt = 3
    """How many of the top issues get a rule."""
    wordings: PositiveInt = 4
    """Wordings tried for each rule. Of two or more, one is the rubric's own sentence."""
    train_rows: PositiveInt = 16
    """Training rows on which the edits start to race. The better half go on to twice as many."""
    dev_rows: PositiveInt = 60
    """The most dev subjects on which a winning wording is checked."""
    max_growth: PositiveFloat = 0.5
    """The share by which a prompt may grow. Any prompt may grow by 2,000 characters."""


class Gate(Settings):
    min_pairs: int = Field(32, ge=2)
    """No verdict on fewer held-out subjects."""
    max_pairs: PositiveInt = 400
    """The most held-out subjects in one round."""
    harm_margin: float = Field(0.05, ge=0, lt=1)
    """Nothing is accepted while a dimension is down by more than this."""
    max_rise: PositiveFloat = 1
    """Nothing is accepted if a run's tokens or time rise by more than this share. 1 is double."""
    max_rounds: PositiveInt = 3
    """Rounds after which an undecided candidate expires."""


class Calibration(Settings):
    min_kappa: float = Field(MIN_KAPPA, ge=-1, le=1)
    """A dimension whose agreement with people is lower cannot be the aim of an edit."""
    new_reviews: PositiveInt | None = 50
    """Newly reviewed rows after which the schedule calibrates a judge. `null` turns that off."""
    variance_subjects: int = Field(20, ge=2)
    """Subjects that the study of variance runs again."""

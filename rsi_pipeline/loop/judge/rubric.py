"""A rubric: the dimensions that a trace is scored on, and their scale."""

from collections.abc import Iterable
from itertools import compress
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, FiniteFloat, create_model, field_validator, model_validator

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest, pick
from rsi_pipeline.config.models import Model
from rsi_pipeline.config.settings import FieldName, Settings
from rsi_pipeline.core.records import Trace, Turn
from rsi_pipeline.loop.judge.graders import GRADERS
from rsi_pipeline.loop.judge.graders.base import Grader, Target

GRADER_KEYS = [grader.key for grader in GRADERS]
KINDS = ("levels", "checklist", *GRADER_KEYS)
# Guidance is here because calibration tests it with the cutoffs in force.
BESIDE_THE_RULE = {"name", "when", "unless", "guidance", "cutoffs", "cutoffs_for"}
Cutoffs = dict[int, FiniteFloat]


class Question(Settings):
    ask: str
    """A question that the judge answers with yes or no."""
    expect: bool = True
    """The answer that a good output gets."""
    essential: bool = False
    """Failing this question gives the lowest level, whatever the others say."""


class Checklist(Settings):
    gather: list[str] = []
    """What the judge copies out of the trace before it answers."""
    questions: list[Question] = Field(min_length=1)


if TYPE_CHECKING:

    class WithGraders(Target): ...
else:
    # Each grader adds an optional key to a dimension, which its docstring describes.
    WithGraders = create_model(
        "WithGraders",
        __base__=Target,
        **{each.key: (each | None, Field(None, description=each.__doc__)) for each in GRADERS},
    )


class Dimension(WithGraders):
    needs_steps: bool = False
    """The steps are this dimension's evidence: if they had to be shortened, it is unscored."""
    levels: dict[int, str] | None = None
    """A description of each level, for a model to choose from."""
    checklist: Checklist | None = None
    """Questions for a model. Code turns the answers into a level."""
    when: str = ""
    """Only for traces whose reference has a true value at this dotted path."""
    unless: str = ""
    """Not for traces whose reference has a true value at this dotted path."""
    invariant: bool = False
    """A candidate that fails this where today's prompt passes is never proposed."""
    against_original: bool = False
    """Show the judge the trace's reference: the right answer."""
    policy: bool = False
    """Show the judge the agent's own prompt and tools. In a test, it gets today's on both sides."""
    original_passes: bool = False
    """Files that come out as the originals get the top level, and no model is asked."""
    ignore_case: bool = False
    """Show the judge everything in lower case, so that it cannot punish letter case."""
    guidance: list[str] = []
    """More instructions for the model that judges. `rsi calibrate` proposes these."""
    cutoffs: Cutoffs = {}
    """The least mean vote for each level above the lowest. `rsi calibrate` fits these."""
    cutoffs_for: str = ""
    """The model and the rule that the cutoffs were fitted to. They are used with no other."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"'{self.name}' needs exactly one of {', '.join(KINDS)}")
        if self.is_coded and (self.against_original or self.original_passes):
            raise ValueError(f"'{self.name}' is decided by code, so no judge is shown the original")
        if self.is_coded and self.policy:
            raise ValueError(f"'{self.name}' is decided by code, so no judge is shown the policy")
        if self.is_coded and self.cutoffs:
            raise ValueError(f"'{self.name}' is decided by code, so it has no votes for cutoffs")
        if self.invariant and self.cutoffs:
            raise ValueError(f"'{self.name}' is an invariant, so cutoffs may not move its levels")
        return self

    @property
    def is_for_each_turn(self) -> bool:
        by_default = self.grader and self.grader.is_for_each_turn()
        return bool(by_default if self.each_turn is None else self.each_turn)

    def fitted_to(self, model: Model) -> str:
        """Its `cutoffs_for`: the model's name, and a digest of its parameters and the rule."""
        rule = self.model_dump(exclude=BESIDE_THE_RULE, exclude_defaults=True)
        return f"{model.name} {digest(rule, model.parameters, length=8)}"

    def cutoffs_of(self, model: Model) -> Cutoffs:
        """Cutoffs for another model or rule could pass what this judge rightly fails."""
        is_stale = self.cutoffs_for and self.cutoffs_for != self.fitted_to(model)
        return {} if is_stale else self.cutoffs

    def scores(self, turn: Turn) -> bool:
        """Whether a turn alone can show how the agent does on this."""
        if self.component or (turn.in_conversation and self.is_for_each_turn):
            return not self.component
        if grader := self.grader:
            return grader.scores(turn)
        return turn.may_answer or not self.against_original

    @property
    def is_coded(self) -> bool:
        return self.levels is None and self.checklist is None

    @property
    def grader(self) -> Grader | None:
        """None if a model judges it."""
        return next(filter(None, map(vars(self).get, GRADER_KEYS)), None)

    def concerns(self, trace: Trace) -> bool:
        """Whether `when` and `unless` admit the trace."""
        wanted = not self.when or pick(trace.reference, self.when)
        return bool(wanted) and not (self.unless and pick(trace.reference, self.unless))

    def applies(self, trace: Trace) -> bool:
        """As `concerns`, and the trace has the reference it needs. The output plays no part."""
        if not self.concerns(trace) or (trace.turn and not self.scores(trace.turn)):
            return False
        if grader := self.grader:
            return grader.applies(trace, self)
        return not self.against_original or trace.reference is not None

    def has_run(self, trace: Trace) -> bool:
        return not self.component or any(part.name == self.component for part in trace.parts)

    def narrowed(self, trace: Trace) -> tuple[Self, Trace]:
        """The component's work as a trace of its own. Several calls of it are judged as a list."""
        parts = [part for part in trace.parts if part.name == self.component]
        if not (self.component and parts):
            return self, trace
        error = next((part.error for part in parts if part.error), None)
        given, made = [part.input for part in parts], [part.output for part in parts]
        own = [step.part == self.component and step.kind != "assistant" for step in trace.steps]
        gave_the_answer = trace.steps_after and made[-1] == trace.output
        alone = trace.but(
            input=given if parts[1:] else given[0],
            output=None if error else made if parts[1:] else made[0],
            error=error,
            history=[],
            context="",
            steps=list(compress(trace.steps, own)),
            steps_after=sum(own[-trace.steps_after :]) if gave_the_answer else 0,
            parts=[],
            tokens=None,  # they are counted for the whole run
        )
        each = "*." if parts[1:] else ""
        paths: dict[str, Any] = {
            "input": [each + path for path in self.input],
            "output": each + self.output,
        }
        if grader := self.grader:
            paths[grader.key] = grader.under(each)
        return self.model_copy(update=paths), alone


class Rubric(Settings):
    scale: dict[int, str] = Field({1: "poor", 2: "fair", 3: "very good"}, min_length=2)
    """Each level and its name. Higher is better."""
    passing: int | None = None
    """Scores below this level are low, and get a diagnosis. Default: the top level."""
    dimensions: list[Dimension] = Field(min_length=1)
    diagnosis_guidance: list[str] = []
    """More instructions for L2. `rsi calibrate` proposes these."""
    fields: dict[FieldName, str] = {}
    """Where the rows that this rubric is for keep a field, such as the reference."""

    @field_validator("scale")
    @classmethod
    def _in_order(cls, scale: dict[int, Any]) -> dict[int, Any]:
        return dict(sorted(scale.items()))

    @model_validator(mode="after")
    def _fits_its_scale(self) -> Self:
        names = [dimension.name for dimension in self.dimensions]
        for dimension in self.dimensions:
            if names.count(dimension.name) > 1:
                raise ValueError(f"two dimensions are named '{dimension.name}'")
            if dimension.levels is not None and sorted(dimension.levels) != self.levels:
                raise ValueError(f"'{dimension.name}' must describe the levels {self.levels}")
            if dimension.cutoffs and not self._holds(dimension.cutoffs):
                raise ValueError(
                    f"'{dimension.name}' needs cutoffs for the levels {self.levels[1:]}, in rising "
                    f"order, each above {self.levels[0]} and at most {self.levels[-1]}"
                )
        if self.passing is not None and self.passing not in self.levels[1:]:
            raise ValueError(f"passing must be one of {self.levels[1:]}")
        return self

    def _holds(self, cutoffs: Cutoffs) -> bool:
        """The worst vote must stay the worst and the best the best, or failures could be hidden."""
        lowest, *others = self.levels
        least = [cutoffs.get(level, lowest) for level in others]
        is_in_order = sorted(cutoffs) == others and least == sorted(least)
        return is_in_order and lowest < least[0] and least[-1] <= others[-1]

    @property
    def levels(self) -> list[int]:
        return list(self.scale)

    @property
    def is_coded(self) -> bool:
        """Whether it needs no model, so that scoring costs nothing."""
        return all(dimension.is_coded for dimension in self.dimensions)

    @property
    def graders(self) -> list[Grader]:
        return [grader for dimension in self.dimensions if (grader := dimension.grader)]

    def load_graders(self) -> None:
        """Imports the user's graders, so that a broken one is found before a model is paid."""
        for grader in self.graders:
            grader.load()

    def dimension(self, name: str) -> Dimension:
        return {dimension.name: dimension for dimension in self.dimensions}[name]

    def names(self, only: str | None = None) -> list[str]:
        """The dimensions' names, or the one that a user chose."""
        names = [dimension.name for dimension in self.dimensions]
        if only and only not in names:
            raise RsiError(f"The rubric has no dimension {only}. Choose from {', '.join(names)}.")
        return [only] if only else names

    def meanings(self, dimension: Dimension) -> dict[int, str]:
        """Each level's name, with its description if it has one."""
        levels = dimension.levels or {}
        return {n: f"{name}. {levels[n]}" if levels else name for n, name in self.scale.items()}

    def is_low(self, level: float) -> bool:
        return level < (self.levels[-1] if self.passing is None else self.passing)

    def mapped(self, cutoffs: Cutoffs, votes: Iterable[float | None]) -> int:
        """The highest level whose cutoff the mean of the votes reaches."""
        mean = fmean(vote for vote in votes if vote is not None)
        return max((n for n, least in cutoffs.items() if mean >= least), default=self.levels[0])

    def value_of(self, level: int) -> float:
        return (level - self.levels[0]) / (self.levels[-1] - self.levels[0])

    def level_for(self, share: float) -> int:
        """A share of 1 gets the top level, 0 the lowest, and any other a level in between."""
        if share >= 1:
            return self.levels[-1]
        between = self.levels[1:-1]
        return between[int(share * len(between))] if between and share > 0 else self.levels[0]

"""Scores a trace on each dimension of a rubric."""

from collections import Counter
from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from statistics import median_low
from typing import Any, Self

from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, digest, is_blank
from rsi_pipeline.config import Judging, Role
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.core.tool_schemas import by_name
from rsi_pipeline.core.turns import Turns, has_turns
from rsi_pipeline.core.workspace import files_after, original
from rsi_pipeline.loop.judge import coded
from rsi_pipeline.loop.judge.echoes import without_echoes
from rsi_pipeline.loop.judge.evidence import PAST_CONTEXT, Evidence, evidence_for
from rsi_pipeline.loop.judge.graders.base import NO_WORDS
from rsi_pipeline.loop.judge.graders.python import Python
from rsi_pipeline.loop.judge.rubric import Dimension, Rubric
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.limits import LONG_VIEW
from rsi_pipeline.sdk.redaction.redactor import Redactor

REVISION = 2  # raise it when a built-in grader's results change, to have history judged again
CRASHED, EMPTY = "The agent failed: ", "The agent gave an empty answer."
LARGEST_CONTEXT = 1_000_000  # tokens, assumed of a model that litellm does not know
UNSEEN = "The user sent an image, a sound or a file, which the judge cannot be shown."
NO_POLICY = "The trace holds no prompt, so its policy is not known."
TOO_LONG = "The evidence is longer than judge.max_characters."


class Judge:
    def __init__(
        self,
        rubric: Rubric,
        settings: Judging,
        gateway: Gateway,
        redact: coded.Redact | None = None,
        todays_prompt: Callable[[], str] = str,
    ) -> None:
        """`redact` is for the notes of the user's own graders."""
        from rsi_pipeline.loop.judge.votes import Voting  # imports DSPy, which is slow

        self.rubric, self.settings, self.gateway = rubric, settings, gateway
        self.voting = Voting(rubric, settings.votes, gateway)
        self._redact = redact or (lambda note: Redactor().text(note))
        self._baseline: str | None = None
        self._todays_prompt = todays_prompt

    @cached_property
    def versions(self) -> dict[str, str]:
        """For each dimension, a digest of everything that its scores depend on."""
        return {d.name: self._version(d) for d in self.rubric.dimensions}

    def of_edits_to(self, baseline: str) -> Self:
        """A judge that gives an answer no credit for repeating a rule added to this prompt."""
        judge = copy(self)
        judge._baseline = baseline
        return judge

    def with_votes(self, votes: int) -> "Judge":
        return self.of(self.rubric, self.settings.model_copy(update={"votes": votes}))

    def of(self, rubric: Rubric, settings: Judging | None = None) -> "Judge":
        settings = settings or self.settings
        return Judge(rubric, settings, self.gateway, self._redact, self._todays_prompt)

    def score_all(self, trace: Trace, scope: str = "") -> list[Score]:
        return [self.score(trace, dimension, scope) for dimension in self.dimensions_for(trace)]

    def dimensions_for(self, trace: Trace) -> list[Dimension]:
        return [d for d in self.rubric.dimensions if d.concerns(trace)]

    def values(
        self, asked: Trace, rollout: Trace | None, scope: str = ""
    ) -> dict[str, float | None]:
        """A rollout's scores from 0 to 1, on the dimensions that apply to its input."""
        due = [d for d in self.rubric.dimensions if d.applies(asked)]
        if not rollout:
            return {dimension.name: None for dimension in due}
        scores = (self.score(rollout, d, scope) for d in due if not _was_skipped(d, rollout))
        return {s.dimension: s.value for s in scores if s.applies or not rollout.turn}

    def score(self, trace: Trace, dimension: Dimension, scope: str = "") -> Score:
        found = self._score(trace, dimension, scope)
        if not self._baseline or dimension.is_coded or found.level is None:
            return found
        if (bare := without_echoes(trace, self._baseline, dimension)) == trace:
            return found
        # The lower score counts, so repeating a rule can never raise it.
        return min(
            found, self._score(bare, dimension, scope), key=lambda s: (s.level is not None, s.level)
        )

    def _score(self, trace: Trace, dimension: Dimension, scope: str) -> Score:
        result = partial(self._result, trace, dimension)
        if not dimension.applies(trace):
            return result(None, "The trace has no reference to check against.", applies=False)
        if trace.unrecorded:
            return result(None, f"It called {', '.join(trace.unrecorded)}, with nothing to replay.")
        if trace.usage.cut:
            return result(None, "The reply was cut off at models.agent.max_tokens.")
        if _was_skipped(dimension, trace):
            return result(None, f"The component {dimension.component} did not run.", applies=False)
        if dimension.component or not has_turns(trace):
            return self._as_one(trace, dimension, scope)
        judge = self.of_edits_to(trace.prompt) if trace.prompt and not trace.is_rerun else self
        turns = (judge._score(turn, dimension, scope) for turn in Turns(trace))
        scores = (s.but(trace_id=trace.id, turn=n) for n, s in enumerate(turns, 1) if s.applies)
        if dimension.is_for_each_turn and trace.is_conversation and (each := list(scores)):
            return self._lowest(each)
        found = self._as_one(trace, dimension, scope)
        if not (found.low and dimension.is_coded) or trace.is_rerun:
            return found
        return found.but(turn=next((score.turn for score in scores if score.low), None))

    def _as_one(self, trace: Trace, dimension: Dimension, scope: str) -> Score:
        result, is_part = partial(self._result, trace, dimension), bool(dimension.component)
        dimension, trace = dimension.narrowed(trace)
        if is_blank(trace.output) and trace.error:
            return result(self.rubric.levels[0], CRASHED + trace.error[:300])
        grader = dimension.grader
        for_calls = grader and not grader.needs_an_answer()
        if trace.turn and trace.own_calls:
            said = trace.steps[trace.turn.earlier]
            is_due = trace.turn.in_conversation and dimension.is_for_each_turn
            if grader and not (for_calls or isinstance(grader, Python)):
                if said.kind != "assistant" or not is_due:
                    return result(None, NO_WORDS, applies=False)
                trace = trace.but(output=said.result)  # the user reads the words beside a call
        elif is_blank(trace.output) and not (for_calls and trace.own_calls):
            last = trace.own_calls[-1:]
            if last and (is_part or (last[0].result is None and not last[0].error)):
                return result(None, "The trace ends in a tool call, and holds no answer.")
            return result(self.rubric.levels[0], EMPTY)
        if grader:
            share, note = coded.grade(dimension, trace, self._redact)
            level = None if share is None else self.rubric.level_for(share)
            return result(level, note, applies=note != NO_WORDS)
        if dimension.original_passes and files_after(trace) == original(trace):
            return result(self.rubric.levels[-1], "The files are the originals, byte for byte.")
        if trace.has_media:
            return result(None, UNSEEN)
        if dimension.policy and not self._policy(trace):
            return result(None, NO_POLICY)
        # Equal replies in a turn share their votes, so that chance cannot tell them apart.
        return self._by_votes(trace, dimension, "" if trace.turn else scope)

    def _by_votes(
        self, trace: Trace, dimension: Dimension, scope: str, part: range | None = None
    ) -> Score:
        """A conversation that does not fit is judged in halves, and gets the lower score."""
        result = partial(self._result, trace, dimension)
        evidence = self.evidence(trace, dimension, part)
        ballot = self.voting.ballot(dimension, evidence, scope) if evidence.whole else []
        if evidence.halves and (not ballot or ballot[0].note == PAST_CONTEXT):
            return self._lowest(
                [self._by_votes(trace, dimension, scope, h) for h in evidence.halves]
            )
        if not ballot:
            return result(None, TOO_LONG if self.settings.max_characters else PAST_CONTEXT)
        cast = [vote.level for vote in ballot]
        level, majority = decide(cast)
        agreeing = [vote for vote in ballot if vote.level == level]
        note, named = agreeing[0].note, [vote.turn for vote in agreeing if vote.turn]
        if not majority and any(vote is not None for vote in cast):
            note = f"The votes have no majority. {note}"
        if level is not None and (cutoffs := dimension.cutoffs_of(self.gateway.models.l1)):
            voted, level = level, self.rubric.mapped(cutoffs, cast)
            note += f" The cutoffs make its level {voted} a {level}." * (level != voted)
        found = result(level, note, votes=cast, majority=majority)
        return found.but(turn=median_low(named)) if named and found.low else found

    def _lowest(self, scores: list[Score]) -> Score:
        """An unscored piece may hide a worse fault, unless there is no worse."""
        bottom = self.rubric.levels[0]
        found = min(scores, key=lambda score: bottom + 0.5 if score.level is None else score.level)
        return found.but(turn=next((s.turn for s in scores if s.low and found.low), None))

    def _result(
        self, trace: Trace, dimension: Dimension, level: int | None, note: str, **more: Any
    ) -> Score:
        if level is not None:
            more |= {"value": self.rubric.value_of(level), "low": self.rubric.is_low(level)}
        names = {"trace_id": trace.id, "dimension": dimension.name}
        return Score(**names, judge=self.versions[dimension.name], level=level, note=note, **more)

    def evidence(self, trace: Trace, dimension: Dimension, part: range | None = None) -> Evidence:
        """As much of the trace as may fit the judge's context. If it does not, `vote` cuts it."""
        policy = self._policy(trace) if dimension.policy else None
        found = evidence_for(dimension, trace, self.settings.short_view, part, policy)
        if self.settings.max_characters or not found.is_shortened:
            return found
        profile = self.gateway.profile("l1")
        most = (profile.context or LARGEST_CONTEXT) * CHARACTERS_PER_TOKEN
        if not profile.model.is_local:
            found = found.within(min(most, LONG_VIEW))
        return found if found.whole else found.within(most)

    def evidence_around(self, trace: Trace, dimension: Dimension, turn: int | None) -> Evidence:
        """Of a conversation that is too long, the part that holds this turn."""
        found = self.evidence(trace, dimension)
        while turn and found.halves and not found.whole:
            first, second = (self.evidence(trace, dimension, half) for half in found.halves)
            found = first if turn in first.turns else second
        return found

    def _policy(self, trace: Trace) -> Any:
        """A rerun's own prompt may hold the edit, which must not set its own standard."""
        logged = None if trace.is_rerun or trace.turn else trace.prompt
        prompt = logged or self._baseline or self._todays_prompt()
        tools = by_name(trace.transcript.tools) if trace.transcript else {}
        about = {name: tool["function"].get("description") for name, tool in tools.items()}
        return {"prompt": prompt, "tools": about} if prompt and any(about.values()) else prompt

    def view(self, role: Role) -> int:
        """How much of a trace is shown for a task that can do without the whole of it."""
        return self.settings.max_characters or self.gateway.view(role)

    def _version(self, dimension: Dimension) -> str:
        # Defaults are left out, so that a new optional key does not have history judged again.
        rule = [
            dimension.model_dump(
                exclude={"invariant", "cutoffs", "cutoffs_for"}, exclude_defaults=True
            ),
            self.rubric.scale,
            self.rubric.passing,
        ]
        if grader := dimension.grader:
            return digest(
                rule, REVISION, *grader.load(), *filter(None, [dimension.is_for_each_turn])
            )
        prompt, model = self.voting.prompt_for(dimension), self.gateway.models.l1
        votes = digest(
            rule, prompt, model.name, self.settings.votes, *filter(None, [model.parameters])
        )
        cutoffs = dimension.cutoffs_of(model)
        return f"{votes}+{digest(cutoffs, length=8)}" if cutoffs else votes


def votes_of(version: str) -> str:
    """The part of a judge's version that its calls depend on: all but its cutoffs."""
    return version.partition("+")[0]


def _was_skipped(dimension: Dimension, trace: Trace) -> bool:
    """Whether the dimension's component did not run. After a crash it is scored all the same."""
    has_crashed = trace.error and (is_blank(trace.output) or not trace.parts)
    return not (dimension.has_run(trace) or has_crashed)


def decide(votes: list[int | None]) -> tuple[int | None, bool]:
    """The level, and whether it has a majority of all votes."""
    cast = [vote for vote in votes if vote is not None]
    for level, times in Counter(cast).items():
        if times * 2 > len(votes):
            return level, True
    # A failed vote might have made a majority, so the median is used only if none failed.
    return (median_low(cast) if len(cast) == len(votes) else None), False

"""Asks a model for its votes on a trace, with as few calls and tokens as possible."""

from collections import Counter
from functools import cache
from typing import Any, NamedTuple

from rsi_pipeline._util.errors import BadReply, CallFailed, Filtered, TooLong
from rsi_pipeline._util.text import digest, lowered
from rsi_pipeline.config import Role
from rsi_pipeline.config.loop import SHORT_VIEW
from rsi_pipeline.loop.judge import criteria
from rsi_pipeline.loop.judge.evidence import PAST_CONTEXT, Evidence, Form
from rsi_pipeline.loop.judge.rubric import Dimension, Rubric
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask_for_samples, instructions, schema_of_all

SAMPLING_TEMPERATURE = 0.7
FAILED = "The judge failed: "
SHOWN_BY = {"input", "output", "component", "against_original", "policy", "ignore_case"}


class Vote(NamedTuple):
    level: int | None
    note: str
    turn: int | None = None


class Voting:
    def __init__(self, rubric: Rubric, most: int, gateway: Gateway) -> None:
        self._rubric, self._most, self._gateway = rubric, most, gateway
        judged = [dimension for dimension in rubric.dimensions if not dimension.is_coded]
        views = {d.name: digest(d.model_dump(include=SHOWN_BY)) for d in judged}
        # Tasks that see the same text share one schema, as a provider's cache starts with that.
        self._alike = {name: [n for n in views if views[n] == views[name]] for name in views}
        self.task, self._wider = cache(self._task), cache(self._shared_schema)

    def prompt_for(self, dimension: Dimension) -> str:
        return instructions(self.task(dimension.name, "run"))

    def _task(self, name: str, form: Form) -> Any:
        return criteria.task_for(self._rubric.dimension(name), self._rubric, form)

    def _shared_schema(self, name: str, form: Form) -> dict[str, Any] | None:
        return schema_of_all([self.task(n, form) for n in self._alike[name]], criteria.place_of)

    def ballot(self, dimension: Dimension, evidence: Evidence, scope: str) -> list[Vote]:
        """Collects votes until the result is decided."""
        ballot: list[Vote] = []
        profile = self._gateway.profile("l1")
        while needed := still_needed([vote.level for vote in ballot], self._most):
            is_likeliest = not ballot and profile.takes_temperature
            together = needed if profile.takes_several_samples and not is_likeliest else 1
            try:
                ballot += self._call("l1", dimension, evidence, len(ballot), together, scope)
            except Filtered as error:
                return [Vote(None, f"{FAILED}{error}.")]
        return ballot

    def vote(
        self, role: Role, dimension: Dimension, evidence: Evidence, sample: int, scope: str
    ) -> Vote:
        """Sample 0 is the model's likeliest answer; the others are drawn at random.

        Cutoffs apply only to the model that they were fitted to, which is L1's.
        """
        try:
            (vote,) = self._call(role, dimension, evidence, sample, 1, scope)
        except Filtered as error:
            return Vote(None, f"{FAILED}{error}.")
        own, fitted = self._gateway.models.of(role), self._gateway.models.l1
        is_fitted = (own.name, own.parameters) == (fitted.name, fitted.parameters)
        cutoffs = dimension.cutoffs_of(own)
        if vote.level is None or not (is_fitted and cutoffs):
            return vote
        return vote._replace(level=self._rubric.mapped(cutoffs, [vote.level]))

    def fewest_calls(self, role: Role) -> int:
        """The calls for one score. Votes at the same temperature can come from one call."""
        profile, majority = self._gateway.profile(role), self._most // 2 + 1
        together = 1 + profile.takes_temperature
        return min(majority, together) if profile.takes_several_samples else majority

    def readings(self, dimension: Dimension, role: Role) -> int:
        """The fewest calls that start with the same text, which a provider's cache can share."""
        return self.fewest_calls(role) * len(self._alike[dimension.name])

    def _call(
        self,
        role: Role,
        dimension: Dimension,
        evidence: Evidence,
        sample: int,
        samples: int,
        scope: str,
    ) -> list[Vote]:
        # A small model judges better with the rule first, so the data goes first only for a cache.
        shares = self._gateway.profile(role).has_cache and len(self._alike[dimension.name]) > 1
        try:
            found = ask_for_samples(
                self._gateway,
                role,
                self.task(dimension.name, evidence.form),
                lowered(evidence.fields) if dimension.ignore_case else evidence.fields,
                data_first=shares,
                wider=self._wider(dimension.name, evidence.form) if shares else None,
                shared=evidence.fields if self.readings(dimension, role) > 1 else (),
                temperature=SAMPLING_TEMPERATURE if sample else 0,
                sample=sample,
                samples=samples,
                scope=scope,
            )
        except Filtered:
            raise
        except TooLong:
            less = (
                evidence.within(evidence.size // 2) if evidence.size > SHORT_VIEW / 4 else evidence
            )
            if less.whole and less.size < evidence.size:
                return self._call(role, dimension, less, sample, samples, scope)
            return [Vote(None, PAST_CONTEXT)] * samples
        except CallFailed as error:
            return [Vote(None, f"{FAILED}{error}.")] * samples
        return [
            Vote(None, f"{FAILED}{each}.")
            if isinstance(each, BadReply)
            else Vote(*criteria.read_answers(dimension, self._rubric, each), evidence.turn_in(each))
            for each in found
        ]


def still_needed(votes: list[int | None], total: int) -> int:
    """The fewest further votes that could decide: 0 once none would. None is a failed vote."""
    leading = max(Counter(vote for vote in votes if vote is not None).values(), default=0)
    lacking, left = total // 2 + 1 - leading, total - len(votes)
    return 0 if lacking > left and None in votes else max(min(lacking, left), 0)

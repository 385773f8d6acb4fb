"""Groups failures by cause, site and meaning. Embeddings shortlist, and never decide alone."""

import re
from dataclasses import dataclass
from typing import Literal

import dspy

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline._util.words import words
from rsi_pipeline.core.failures import UNKNOWN, Cluster, Failure
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask

SHORTLIST = 2
LEAST_COSINE = 0.55  # two wordings of one problem were seen as far apart as 0.58


class SameFailure(dspy.Signature):
    """Two notes each describe a failure of a program. Ignore ids, names, dates and amounts."""

    first: str = dspy.InputField()
    second: str = dspy.InputField()
    first_fix: str = dspy.OutputField(desc="What would mend the first, in a few words.")
    second_fix: str = dspy.OutputField(desc="What would mend the second, in a few words.")
    same: Literal["yes", "no"] = dspy.OutputField(desc="yes if one fix mends both; otherwise no.")


class NameCause(dspy.Signature):
    """The notes describe one failure that a program keeps meeting. Name its cause."""

    notes: list[str] = dspy.InputField()
    name: str = dspy.OutputField(desc="Two or three words.")
    shows: str = dspy.OutputField(desc="A yes/no question that tells if a failure has it.")


def shape_of(error: str) -> str:
    """An error's first line, without its ids and numbers."""
    return words(re.sub(r"[!-~]*\d[!-~]*", " ", one_line(error.strip().partition("\n")[0], 300)))


@dataclass(frozen=True)
class Grouper:
    gateway: Gateway
    agent: str

    def cluster_of(self, failure: Failure, known: list[Cluster]) -> Cluster:
        """Raises CallFailed in an outage, and the failure waits for a later run."""
        cause = failure.cause or UNKNOWN
        site = "" if cause == UNKNOWN else failure.site  # a new cause may show on many sites
        error = one_line(failure.error, 300)
        # The model's description of a failure that it got wrong would mislead.
        is_apt = failure.label and failure.label.cause == cause
        new = Cluster(
            id=digest(self.agent, cause, failure.id, length=10),
            cause=cause,
            site=site,
            error=error,
            description=failure.label.description if failure.label and is_apt else error,
        )
        family = [other for other in known if (other.cause, other.site) == (cause, site)]
        notes = list(map(_note, family))
        nearest = self.gateway.embed.nearest(_note(new), notes, SHORTLIST, LEAST_COSINE)
        near = [family[n] for n in nearest]
        # With the same cause, site and error, the embeddings' match needs no model to confirm it.
        twins = (c for c in near if cause != UNKNOWN and shape_of(c.error) == shape_of(error))
        return next(twins, None) or next((c for c in near if self._same(c, new)), new)

    def suggestion(self, examples: list[Failure]) -> tuple[str, str]:
        notes = [each.label.description if each.label else each.error for each in examples]
        try:
            named = ask(self.gateway, "l2", NameCause, {"notes": notes})
        except BadReply:
            named = {"name": "", "shows": notes[0]}
        name = "_".join(re.findall(r"[A-Za-z]+", named["name"])[:4]).upper()[:64]
        return name if name not in ("", UNKNOWN) else "NEW_CAUSE", one_line(named["shows"])

    def _same(self, first: Cluster, second: Cluster) -> bool:
        inputs = {"first": _note(first), "second": _note(second)}
        try:
            return len(set(inputs.values())) == 1 or (
                ask(self.gateway, "l2", SameFailure, inputs)["same"] == "yes"
            )
        except BadReply:
            return False


def _note(cluster: Cluster) -> str:
    return f"{cluster.description} ({cluster.error})"

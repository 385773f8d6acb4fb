"""Groups diagnoses into issues. Embeddings shortlist, and the model decides."""

from dataclasses import dataclass
from typing import Literal

import dspy
import numpy as np

from rsi_pipeline.errors import BadReply, CallFailed
from rsi_pipeline.models.embeddings import Embedder
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.records import Cause, Issue
from rsi_pipeline.text import digest, one_line

SHORTLIST = 2
LEAST_COSINE = 0.55  # two wordings of one problem were seen as far apart as 0.58


class SameProblem(dspy.Signature):
    """Two notes each describe a mistake by an agent. Say whether one fix would mend both."""

    first: str = dspy.InputField()
    second: str = dspy.InputField()
    same: Literal["yes", "no"] = dspy.OutputField(
        desc="yes if it is the same mistake on another case; no if the mistakes differ."
    )


class NameIssue(dspy.Signature):
    """The notes describe one mistake that an agent keeps making. Give it a title."""

    notes: list[str] = dspy.InputField()
    title: str = dspy.OutputField(
        desc="At most ten words that say what the agent gets wrong. No names or personal details."
    )


@dataclass(frozen=True)
class Labeller:
    """Labels the diagnoses of one dimension and cause."""

    gateway: Gateway
    embed: Embedder
    agent: str
    dimension: str
    cause: Cause

    def label(self, sentences: list[str], known: list[Issue]) -> dict[str, Issue]:
        """A sentence that met an outage is left out, and is labelled by a later run."""
        sentences = sorted(set(sentences))
        summaries = [issue.summary for issue in known]
        shortlists = [
            (s, [summaries[n] for n in self.embed.nearest(s, summaries, SHORTLIST, LEAST_COSINE)])
            for s in sentences
        ]
        matches = self._confirm(shortlists, "Matching known issues")
        labels = {s: known[summaries.index(match)] for s, match in matches.items() if match}
        groups = self._group([s for s, match in matches.items() if match is None])
        issues = self.gateway.map(self._name, groups, "Naming issues")
        for group, issue in zip(groups, issues, strict=True):
            labels |= dict.fromkeys(group, issue)
        return labels

    def _group(self, sentences: list[str]) -> list[list[str]]:
        """Groups whose first sentence is the most typical. Those turned away cluster again."""
        groups: dict[str, list[str]] = {}
        while sentences:
            clusters = self._cluster(sentences)
            groups |= {centre: [centre] for centre, *_ in clusters}
            asked = [(s, [centre]) for centre, *others in clusters for s in others]
            matches = self._confirm(asked, "Confirming issues")
            for sentence, centre in matches.items():
                if centre:
                    groups[centre].append(sentence)
            sentences = [sentence for sentence, centre in matches.items() if centre is None]
        return list(groups.values())

    def _cluster(self, sentences: list[str]) -> list[list[str]]:
        from sklearn.cluster import AgglomerativeClustering

        if len(sentences) == 1:
            return [sentences]
        vectors = self.embed(sentences)
        numbers = AgglomerativeClustering(
            n_clusters=None, metric="cosine", linkage="average", distance_threshold=1 - LEAST_COSINE
        ).fit_predict(vectors)
        clusters = []
        for number in np.unique(numbers):
            members = np.flatnonzero(numbers == number)
            typical = vectors[members] @ vectors[members].mean(axis=0)
            clusters.append([sentences[n] for n in members[np.argsort(-typical, kind="stable")]])
        return clusters

    def _confirm(self, asked: list[tuple[str, list[str]]], label: str) -> dict[str, str | None]:
        """For each sentence, the first of its shortlist that is the same problem, or None."""

        def confirm(item: tuple[str, list[str]]) -> dict[str, str | None]:
            sentence, shortlist = item
            try:
                return {sentence: next((s for s in shortlist if self._same(s, sentence)), None)}
            except CallFailed:
                return {}

        return {k: v for found in self.gateway.map(confirm, asked, label) for k, v in found.items()}

    def _same(self, first: str, second: str) -> bool:
        try:
            inputs = {"first": first, "second": second}
            return first == second or ask(self.gateway, "l2", SameProblem, inputs)["same"] == "yes"
        except BadReply:
            return False

    def _name(self, group: list[str]) -> Issue:
        try:
            title = ask(self.gateway, "l2", NameIssue, {"notes": group[:4]})["title"]
        except (BadReply, CallFailed):
            title = ""
        return Issue(
            id=digest(self.agent, self.dimension, self.cause, group[0], length=10),
            dimension=self.dimension,
            cause=self.cause,
            title=one_line(title, 120) or one_line(group[0], 120),
            summary=group[0],
        )

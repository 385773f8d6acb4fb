"""Groups diagnoses into issues. Embeddings shortlist, and the model decides."""

from dataclasses import dataclass
from statistics import mode
from typing import Literal

import dspy
import numpy as np

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline._util.words import words
from rsi_pipeline.core.records import MENDABLE, Diagnosis, Issue
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask

SHORTLIST = 2
CLUSTER_COSINE = 0.85
LEAST_COSINE = 0.55  # two wordings of one problem were seen as far apart as 0.58


class SameProblem(dspy.Signature):
    """Two notes each describe a mistake by an agent. Compare what the agent should have done."""

    first: str = dspy.InputField()
    second: str = dspy.InputField()
    # Asked outright, a small model calls most rewordings different.
    first_fix: str = dspy.OutputField(desc="What it should have done in the first, in a few words.")
    second_fix: str = dspy.OutputField(
        desc="What it should have done in the second, in a few words."
    )
    same: Literal["yes", "no"] = dspy.OutputField(
        desc="yes if one instruction would mend both; otherwise no."
    )


class NameIssue(dspy.Signature):
    """The notes say how to prevent one mistake that an agent keeps making. Sum the mistake up, so
    that a reader can tell it from the agent's other mistakes."""

    notes: list[str] = dspy.InputField()
    title: str = dspy.OutputField(
        desc="At most twelve words, starting with a verb such as Omits, Guesses or Fails. "
        "Be specific, with no personal details."
    )


def family(item: Diagnosis | Issue) -> tuple[str | None, ...]:
    """L2 calls one problem `prompt` on one trace and `model` on the next, so those go together."""
    cause = "mendable" if item.cause in MENDABLE else item.cause
    return item.dimension, cause, *filter(None, [item.component])


def issue_id(agent: str, item: Diagnosis | Issue, key: str) -> str:
    return digest(agent, family(item), key, length=10)


def new_issue(agent: str, members: list[Diagnosis], title: str, summary: str, key: str) -> Issue:
    return Issue(
        id=issue_id(agent, members[0], key),
        dimension=members[0].dimension,
        cause=mode(member.cause for member in members if member.cause),
        component=members[0].component,
        title=title,
        summary=summary,
    )


@dataclass(frozen=True)
class Labeller:
    """Labels diagnoses that share a `family`."""

    gateway: Gateway
    agent: str

    def label(self, diagnoses: list[Diagnosis], known: list[Issue]) -> dict[str, Issue]:
        """The issue of each sentence. One whose call failed is left for a later run."""
        sentences = sorted({diagnosis.sentence for diagnosis in diagnoses})
        summaries = [issue.summary for issue in known]
        near = self.gateway.embed.nearest_each(sentences, summaries, SHORTLIST, LEAST_COSINE)
        asked = [(s, [summaries[n] for n in ns]) for s, ns in zip(sentences, near, strict=True)]
        matches = self._confirm(asked, "Matching known issues")
        labels = {s: known[summaries.index(match)] for s, match in matches.items() if match}
        groups = self._group([s for s, match in matches.items() if match is None])
        titles = self.gateway.map(self._name, groups, "Naming issues")
        # A reader could not tell two issues of one name apart, so they are one.
        named = {words(issue.title): issue for issue in known}
        for group, title in zip(groups, titles, strict=True):
            members = [diagnosis for diagnosis in diagnoses if diagnosis.sentence in group]
            issue = new_issue(self.agent, members, title, group[0], key=group[0])
            labels |= dict.fromkeys(group, named.setdefault(words(title), issue))
        return labels

    def _group(self, sentences: list[str]) -> list[list[str]]:
        """Groups the sentences, with the most typical one first in each group.

        Near copies are clustered first. Then each group may join a larger one. So a sentence takes
        a few questions at most, however many issues there are.
        """
        clusters = self._cluster(sentences)
        groups = {centre: [centre] for centre, *_ in clusters}
        asked = [(sentence, [centre]) for centre, *others in clusters for sentence in others]
        for sentence, centre in self._confirm(asked, "Confirming issues").items():
            groups.setdefault(centre or sentence, []).append(sentence)

        centres = sorted(groups, key=lambda centre: -len(groups[centre]))
        asked = [(centre, self._shortlist(centre, centres[:n])) for n, centre in enumerate(centres)]
        merges = self._confirm(asked, "Merging issues")
        for centre in reversed(centres):
            if centre not in merges:
                del groups[centre]
            elif larger := merges[centre]:
                groups[larger] += groups.pop(centre)
        return list(groups.values())

    def _shortlist(self, sentence: str, among: list[str]) -> list[str]:
        near = self.gateway.embed.nearest(sentence, among, SHORTLIST, LEAST_COSINE)
        return [among[n] for n in near]

    def _cluster(self, sentences: list[str]) -> list[list[str]]:
        from sklearn.cluster import AgglomerativeClustering

        if len(sentences) < 2:
            return [[sentence] for sentence in sentences]
        vectors = self.gateway.embed(sentences)
        numbers = AgglomerativeClustering(
            n_clusters=None,
            metric="cosine",
            linkage="average",
            distance_threshold=1 - CLUSTER_COSINE,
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

    def _name(self, group: list[str]) -> str:
        try:
            title = ask(self.gateway, "l2", NameIssue, {"notes": group[:4]})["title"]
        except (BadReply, CallFailed):
            title = ""
        return one_line(title, 120) or one_line(group[0], 120)

"""Groups diagnoses from the top down: clusters suggest a list of issues, and a model assigns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import dspy
import numpy as np

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import one_line
from rsi_pipeline._util.words import words
from rsi_pipeline.core.decisions import LONGEST_TITLE
from rsi_pipeline.core.records import Diagnosis, Issue
from rsi_pipeline.loop.diagnose.clusters import clusters_of, likeness
from rsi_pipeline.loop.diagnose.issues import new_issue, other_issue
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask

NONE = "None of these"
OFFERED = 12  # the nearest issues, among which the model chooses
MOST_NEW, REVISIONS = 8, 2  # issues in one revision of the list, and revisions in one go
SHORT_LIST = 3  # until it is this long, a single diagnosis can make an issue
LEAST_CASES, LEAST_SHARE = 3, 0.01  # that it takes after that
SAMPLES, EXAMPLES, LONGEST_DEFINITION = 5, 20, 300
# A small model files a note under any issue that it is offered, so it only settles close calls.
LEAST_COSINE, CLOSE = 0.4, 0.03


class WriteIssue(dspy.Signature):
    """The notes say how to prevent one mistake that an agent keeps making. Describe the mistake
    that most of them share, and leave out the topics in which they differ."""

    notes: list[str] = dspy.InputField()
    # Without this first, a small model may name the issue after the right behaviour.
    should: str = dspy.OutputField(
        desc="One short sentence: what the notes say that the agent should do.", default=""
    )
    definition: str = dspy.OutputField(
        desc="One short sentence: what the agent does instead, which is wrong.", default=""
    )
    title: str = dspy.OutputField(
        desc="What it does wrong, in up to eight words, starting with a verb. No personal details."
    )


WRITTEN = {
    "notes": [
        "When a recipe is for six people, the agent should scale the flour to six.",
        "When the user asks for half a cake, the agent should halve the sugar, not keep 200 g.",
        "When the number of servings changes, the agent should adjust every quantity.",
    ],
    "should": "The agent should scale every quantity to the amount that is asked for.",
    "definition": "The agent keeps the original quantities when another amount is asked for.",
    "title": "Does not scale quantities to the request",
}


class Assign(dspy.Signature):
    """A note says how to prevent an agent's mistake. File it under the issue that it is about."""

    issues: dict[str, str] = dspy.InputField()
    note: str = dspy.InputField()
    issue: str = dspy.OutputField(desc=f"That issue's title, copied exactly, or '{NONE}'.")


class Labeller:
    """Labels diagnoses that are grouped together. Those labelled `earlier` are examples."""

    def __init__(self, gateway: Gateway, agent: str, earlier: Iterable[Diagnosis] = ()) -> None:
        self._gateway, self._agent = gateway, agent
        self._examples = defaultdict[str | None, list[str]](list)
        for each in earlier:
            self._examples[each.issue_id].append(each.sentence)

    def label(
        self, new: list[Diagnosis], known: list[Issue], unplaced: Sequence[Diagnosis] = ()
    ) -> dict[str, Issue]:
        """The issue of each sentence. One whose call failed is left for a later run.

        `unplaced` are earlier diagnoses that fitted no issue. They may join a new one.
        """
        listed, diagnoses = list(known), [*new, *unplaced]
        labels = self._assign(sorted({each.sentence for each in new}), listed)
        if not all(labels.values()):
            labels = dict.fromkeys(each.sentence for each in unplaced) | labels
        least = max(LEAST_CASES, LEAST_SHARE * len(new))
        for _ in range(REVISIONS):
            left = [each for each in diagnoses if labels.get(each.sentence, True) is None]
            if not (written := self._revise(left, listed, least)):
                break
            listed = list(dict.fromkeys([*listed, *written.values()]))
            waiting = {each.sentence for each in left} - written.keys()
            labels = {s: issue for s, issue in labels.items() if s not in waiting}
            labels |= self._assign(sorted(waiting), listed) | written
        return {s: issue or other_issue(self._agent, new[0]) for s, issue in labels.items()}

    def _assign(self, sentences: list[str], listed: list[Issue]) -> dict[str, Issue | None]:
        """None where no issue fits. A sentence whose call failed is left out."""
        if not (sentences and listed):
            return dict.fromkeys(sentences)
        groups = [[issue.summary, *self._examples[issue.id][:EXAMPLES]] for issue in listed]
        cosines = likeness(self._gateway.embed, sentences, groups)
        is_small = self._gateway.models.l2.is_local
        least = LEAST_COSINE - self._gateway.embed.slack(sentences)

        def one(number: int) -> dict[str, Issue | None]:
            sentence, own = sentences[number], cosines[number]
            floor = max(least, own.max() - CLOSE) if is_small else -np.inf
            near = sorted(np.argsort(-own, kind="stable")[:OFFERED])
            offered = [listed[n] for n in near if own[n] >= floor]
            sure = [issue for issue in listed if issue.summary == sentence]
            if sure or len(offered) <= is_small:
                return {sentence: next(iter(sure + offered), None)}
            try:
                return {sentence: self._choose(sentence, offered)}
            except CallFailed:
                return {}

        found = self._gateway.map(one, range(len(sentences)), "Filing causes under issues")
        return {sentence: issue for each in found for sentence, issue in each.items()}

    def _choose(self, sentence: str, offered: list[Issue]) -> Issue | None:
        issues = {issue.title: issue.definition or issue.summary for issue in offered}
        inputs, choices = {"issues": issues, "note": sentence}, {"issue": [*issues, NONE]}
        try:
            found = ask(self._gateway, "l2", Assign, inputs, choices=choices, shared=["issues"])
        except BadReply:
            return None
        return next((i for i in offered if words(i.title) == words(found["issue"])), None)

    def _revise(self, left: list[Diagnosis], listed: list[Issue], least: float) -> dict[str, Issue]:
        """An issue for each of the largest clusters, under its most typical sentence."""
        clusters, short = clusters_of(self._gateway.embed, left), SHORT_LIST - len(listed)
        clusters = [c for n, c in enumerate(clusters[:MOST_NEW]) if len(c) >= least or n < short]
        named, written = {words(issue.title): issue for issue in listed}, {}
        new = self._gateway.map(self._write, clusters, "Naming issues")
        for issue, members in zip(new, clusters, strict=True):
            # A reader could not tell two issues of one name apart, so they are one.
            kept = written[issue.summary] = named.setdefault(words(issue.title), issue)
            self._examples[kept.id] += [each.sentence for each in members]
        return written

    def _write(self, members: list[Diagnosis]) -> Issue:
        notes = list(dict.fromkeys(each.sentence for each in members))
        notes = notes[:: max(len(notes) // (2 * SAMPLES), 1)][:SAMPLES]  # of the typical half
        try:
            found = ask(self._gateway, "l2", WriteIssue, {"notes": notes}, demos=[WRITTEN])
        except (BadReply, CallFailed):
            found = {"title": "", "definition": ""}
        title = one_line(found["title"], LONGEST_TITLE) or one_line(notes[0], LONGEST_TITLE)
        issue = new_issue(self._agent, members, title, notes[0], key=notes[0])
        return issue.but(definition=one_line(found["definition"], LONGEST_DEFINITION))

"""Gives each of a week's diagnoses its issue."""

from datetime import date
from functools import partial

from more_itertools import chunked, map_reduce

from rsi_pipeline.core.records import Diagnosis, Issue
from rsi_pipeline.loop.budget import OVERRUN, Plan
from rsi_pipeline.loop.diagnose.grouping import Labeller
from rsi_pipeline.loop.diagnose.issues import family, list_of, other_issue
from rsi_pipeline.loop.diagnose.known_faults import RECENT, label_by_grader
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.store import Store

PAGE = 1000  # traces whose diagnoses are clustered together
MOST_UNPLACED = 100  # earlier diagnoses in "other" that a revision looks at again


def label_week(store: Store, judge: Judge, plan: Plan, week: date, offered: str) -> None:
    """`offered` is what tells the agent of its labels: the prompt, and its answer's schema."""
    with store.working_on(f"issue_labels {week}", lock="L2"):
        if ids := store.findings.unlabelled(week):
            with plan.share("l2", OVERRUN):
                for page in chunked(ids, PAGE):
                    waiting = [d for d in store.findings.diagnoses_of(page) if not d.issue_id]
                    for group in map_reduce(waiting, lambda each: each.dimension).values():
                        _label(store, judge, offered, group)
        draw = store.marks.draws().get(week)
        awaits_its_sample = draw and not draw.size and store.traces.cards(week, week)
        if not awaits_its_sample:
            store.traces.mark_observed(week)


def _label(store: Store, judge: Judge, offered: str, waiting: list[Diagnosis]) -> None:
    """Labels diagnoses of one dimension: by its grader's notes first, and then by the model."""
    findings, name = store.findings, waiting[0].dimension
    if grader := next((d.grader for d in judge.rubric.dimensions if d.name == name), None):
        latest = findings.latest(date.max, RECENT, name)
        for kin, group in map_reduce(waiting, family).items():
            known = [issue for issue in _listed(store) if family(issue) == kin]
            labels = label_by_grader(store, grader, offered, group, known, latest)
            save_labels(store, [(d, labels[d.trace_id]) for d in group if d.trace_id in labels])
            waiting = [each for each in waiting if each.trace_id not in labels]
    recent = [each for *_, each in findings.latest(date.max, RECENT, name)] if waiting else []
    labeller = Labeller(judge.gateway, store.name, recent)
    key = partial(list_of, rubric=judge.rubric)
    for own, group in map_reduce(waiting, key).items():
        peers, (component, is_cleared) = [each for each in recent if key(each) == own], own
        listed = (i for i in _listed(store) if (i.dimension, i.component) == (name, component))
        known = [i for i in listed if i.cause == "rubric" or (i.cause == "judge") == is_cleared]
        other = store.decisions().of(other_issue(store.name, group[0]).id)
        is_open = not other.merged_into
        unplaced = [d for d in peers if d.issue_id == other.issue_id and is_open][:MOST_UNPLACED]
        labels = labeller.label(group, known, unplaced)
        save_labels(
            store, [(d, labels[d.sentence]) for d in group + unplaced if d.sentence in labels]
        )


def _listed(store: Store) -> list[Issue]:
    return [issue for issue in store.findings.issues() if not issue.is_other]


def save_labels(store: Store, labelled: list[tuple[Diagnosis, Issue]]) -> None:
    changed = [each.but(issue_id=issue.id) for each, issue in labelled if each.issue_id != issue.id]
    store.findings.save_diagnoses(changed, {issue for _, issue in labelled})

"""Chooses the issues that a search answers, and their order."""

from collections import Counter, defaultdict
from itertools import zip_longest

from more_itertools import interleave_longest, map_reduce

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import MENDABLE, Issue, Round, Trace
from rsi_pipeline.core.subjects import one_per_subject
from rsi_pipeline.loop.diagnose.scorecard import Scorecard, current_blames
from rsi_pipeline.loop.optimize.problem import Target
from rsi_pipeline.runners.rollout import at_turn
from rsi_pipeline.store import Store

SAME_FAULT = 0.8  # two issues with this share of their subjects in common
DIAGNOSES = 3  # of an issue, that the proposer is shown


def turns_of(
    agent: Agent, store: Store, earlier: list[Round], card: Scorecard, train: list[Trace]
) -> list[list[Target]]:
    """Each dimension's largest issue comes first, then its second, up to `search.issues` in all."""
    shown_in: dict[str, set[str]] = defaultdict(set)
    said: dict[str, list[str]] = defaultdict(list)
    decisions = store.decisions()
    by_trace = map_reduce(train, lambda row: row.place[0])
    for diagnosis in store.findings.diagnoses_of(list(by_trace)):
        if row := at_turn(by_trace[diagnosis.trace_id], diagnosis.turn):
            shown_in[decisions.root(diagnosis.issue_id or "")].add(row.id)
            said[decisions.root(diagnosis.issue_id or "")].append(diagnosis.sentence)
    by_dimension: dict[str, list[Target]] = defaultdict(list)
    for standing in card.issues:
        known = standing.dimension in agent.rubric.names()
        if standing.mendable and known and standing.component in agent.config.prompts:
            showing = (trace for trace in train if trace.id in shown_in[standing.id])
            if rows := one_per_subject(showing, "train"):
                issue, name = Issue(**standing.model_dump()), standing.dimension
                aside = {t for d in card.dismissed if d.dimension == name for t in shown_in[d.id]}
                sentences = [text for text, _ in Counter(said[issue.id]).most_common(DIAGNOSES)]
                size = standing.subjects or 1  # one that only the screen found is rare
                size = size if issue.cause in MENDABLE else min(size, standing.mendable_cases)
                by_dimension[name].append(Target(issue, size, rows, aside, sentences))
    # Each lost search halves a dimension's weight, or one that no rule fixes would always go first.
    tries = _fruitless_rounds(store, earlier)
    weights = {
        name: sum(target.subjects for target in lane) / 2 ** tries[name]
        for name, lane in by_dimension.items()
    }
    lanes = [by_dimension[name] for name in sorted(weights, key=lambda name: -weights[name])]
    # One round edits one prompt: that of the component behind the largest issue.
    lanes = [
        [t for t in lane if t.issue.component == lanes[0][0].issue.component] for lane in lanes
    ]
    chosen = _most_useful(store, list(interleave_longest(*lanes)))[: agent.config.search.issues]
    turns = zip_longest(*([t for t in lane if t in chosen] for lane in lanes))
    return [list(filter(None, turn)) for turn in turns]


def _most_useful(store: Store, targets: list[Target]) -> list[Target]:
    """Last come an issue that a locked line causes, and one fault's names in further dimensions."""
    blames, seen, useful = current_blames(store), list[set[str]](), []
    for target in targets:
        rows, blame = {row.subject for row in target.rows}, blames.get(target.issue.id)
        is_twin = any(len(rows & other) >= SAME_FAULT * len(rows | other) for other in seen)
        if not (is_twin or (blame and any(line.locked for line in blame.culprits))):
            useful.append(target)
        seen.append(rows)
    return sorted(targets, key=lambda target: target not in useful)


def _fruitless_rounds(store: Store, earlier: list[Round]) -> Counter[str]:
    """For each dimension, the searches that it has lost since an edit of it was last kept."""
    dimensions = {issue.id: issue.dimension for issue in store.findings.issues()}
    tries: Counter[str] = Counter()
    for other in earlier:
        tries.update({dimensions[a.issue_id] for a in other.attempts if a.outcome == "lost"})
        for attempt in other.attempts:
            if attempt.outcome == "kept":
                del tries[dimensions[attempt.issue_id]]
    return tries

"""A week's scores, diagnoses and issues. Each step does only what is still missing."""

import math
import time
from collections import defaultdict
from dataclasses import replace
from datetime import date

from more_itertools import chunked, divide, map_reduce

from rsi_pipeline.config.loop import MOST_SHARDS
from rsi_pipeline.diagnose.blame import at_fault
from rsi_pipeline.diagnose.causes import Case, alike, diagnose_all, regrade
from rsi_pipeline.diagnose.issues import Labeller, family
from rsi_pipeline.errors import BadReply, CallFailed
from rsi_pipeline.progress import as_finished
from rsi_pipeline.records import Score, Trace
from rsi_pipeline.subjects import lottery
from rsi_pipeline.workflow import remembering
from rsi_pipeline.workflow.session import Session

FIRST_WAVE = 32
PAGE = 1000  # traces in memory at once. It also bounds the pairs that labelling compares
SAVE_SECONDS = 1  # a killed run pays nothing to judge these again: the replies are stored


def shards(session: Session, week: date) -> list[list[str]]:
    """The ids of the traces to judge, in parts that can be judged side by side."""
    ids = session.traces.to_judge(week, session.config.budget.traces_per_week)
    # A budget may cut a model's work short, and then only a random order leaves a fair sample.
    if all(dimension.is_coded for dimension in session.agent.rubric.dimensions):
        ids.sort()  # neighbours share the pages of an index
    number = min(math.ceil(len(ids) / session.config.judge.shard_traces), MOST_SHARDS)
    return [list(part) for part in divide(number, ids)] if ids else []


def score_week(session: Session, week: date, only: int | None = None) -> None:
    """All of its shards, or `only` one."""
    with session.working_on(f"l1_scores {week}"):
        session.findings.use_judges(week, list(session.judge.versions.values()))
    parts = shards(session, week)
    for number, ids in enumerate(parts):
        if only in (None, number):
            label = f"L1, week of {week}" + f", part {number + 1} of {len(parts)}" * bool(parts[1:])
            with session.working_on(f"l1_scores {week}", lock=f"l1_scores {week} {number}"):
                for page in chunked(ids, PAGE):
                    _score(session, week, page, label)


def _score(session: Session, week: date, ids: list[str], label: str) -> None:
    judge, findings = session.judge, session.findings
    done, dimensions = findings.scored(ids), judge.rubric.dimensions
    due = [name for name in ids if any((name, d.name) not in done for d in dimensions)]
    traces = session.traces.by_id(due)

    def score(trace: Trace) -> list[Score]:
        missing = [d for d in judge.dimensions_for(trace) if (trace.id, d.name) not in done]
        return [judge.score(trace, dimension) for dimension in missing]

    waits = any(d.validator or not d.is_coded for d in dimensions)  # else threads only slow it
    # An erasure may be waiting for this step.
    found = session.marks.spared([traces[name] for name in due if name in traces])
    unsaved: list[Score] = []
    saved = time.monotonic()
    try:
        workers = session.gateway.workers
        for scores in as_finished(score, found, label, workers) if waits else map(score, found):
            unsaved += scores
            if time.monotonic() > saved + SAVE_SECONDS:
                findings.save_scores(week, unsaved)
                unsaved, saved = [], time.monotonic()
    finally:
        findings.save_scores(week, unsaved)


def diagnose_week(session: Session, week: date) -> None:
    """Held-out traces are never diagnosed, so nothing of them can reach an issue or the memory."""
    with session.working_on(f"l2_diagnoses {week}", lock="L2"):
        for page in chunked(session.findings.undiagnosed(week), PAGE):
            cases = _regraded(session, week, page)
            _diagnose(session, week, alike(session.judge, cases, session.baseline) if cases else [])


def _regraded(session: Session, week: date, ids: list[str]) -> list[Case]:
    judge, findings = session.judge, session.findings
    traces = session.traces.by_id(ids, heldout=False)
    done = {(d.trace_id, d.dimension) for d in findings.diagnoses_of(ids)}
    scores = [s for s in findings.scores_of(ids) if s.judge == judge.versions.get(s.dimension)]
    low = [s for s in scores if s.low and s.trace_id in traces]
    by_trace: dict[str, list[Score]] = defaultdict(list)
    for score in low:
        by_trace[score.trace_id].append(score)
    low = [score for score in low if (score.trace_id, score.dimension) not in done]

    def look_again(score: Score) -> Case | None:
        trace, names = traces[score.trace_id], session.config.components
        if not (case := regrade(judge, trace, score)):
            return None
        try:
            blamed = at_fault(judge, trace, score, case.finding, by_trace[trace.id], names)
        except (CallFailed, BadReply):
            return None
        return replace(case, component=blamed)

    return list(filter(None, session.gateway.map(look_again, low, f"Regrading {week}")))


def _diagnose(session: Session, week: date, groups: list[list[Case]]) -> None:
    """In waves that double, so that later calls know of earlier ones and batches stay full."""
    memories = remembering.memories(session, week, {group[0].score.dimension for group in groups})
    groups = sorted(groups, key=lambda group: lottery("wave", group[0].trace.id))
    start, end = 0, FIRST_WAVE
    while wave := groups[start:end]:
        jobs = [
            (group, session.baseline, memories[group[0].score.dimension].recall(group[0].finding))
            for group in wave
        ]
        label, workers = f"L2, week of {week}", session.gateway.workers
        for found in as_finished(
            lambda job: diagnose_all(session.judge, *job), jobs, label, workers
        ):
            session.findings.save_diagnoses(found)
            for diagnosis in (each for each in found if each.cause):
                memories[diagnosis.dimension].this_run.append((week, diagnosis))
        start, end = end, 2 * end


def label_week(session: Session, week: date) -> None:
    findings = session.findings
    labeller = Labeller(session.gateway, session.embed, session.agent.name)
    with session.working_on(f"issue_labels {week}", lock="L2"):
        for page in chunked(findings.unlabelled(week), PAGE):
            waiting = (each for each in findings.diagnoses_of(page) if not each.issue_id)
            issues = findings.issues()
            for key, group in map_reduce(waiting, family).items():
                labels = labeller.label(group, [issue for issue in issues if family(issue) == key])
                labelled = [
                    d.but(issue_id=labels[d.sentence].id) for d in group if d.sentence in labels
                ]
                findings.save_diagnoses(labelled, set(labels.values()))
        session.traces.mark_observed(week)

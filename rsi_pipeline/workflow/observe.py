"""A week's scores, diagnoses and issues. Each step does only what is still missing."""

from collections import defaultdict
from dataclasses import replace
from datetime import date

from rsi_pipeline.diagnose.blame import at_fault
from rsi_pipeline.diagnose.causes import Case, alike, diagnose_all, regrade
from rsi_pipeline.diagnose.issues import Labeller, family
from rsi_pipeline.errors import BadReply, CallFailed
from rsi_pipeline.progress import as_finished
from rsi_pipeline.records import Diagnosis, Score, Trace
from rsi_pipeline.subjects import lottery
from rsi_pipeline.workflow import remembering
from rsi_pipeline.workflow.session import Session

FIRST_WAVE = 32
SCORES_PER_SAVE = 64  # a killed run pays nothing to judge these again: the replies are stored


def score_week(session: Session, week: date) -> list[Score]:
    judge, findings = session.judge, session.findings
    with session.working_on(f"l1_scores {week}"):
        findings.use_judges(week, list(judge.versions.values()))
        done = {(s.trace_id, s.dimension) for s in findings.scores(week) if s.level is not None}
        traces = sorted(session.traces.between(week, week), key=lambda t: lottery("sample", t.id))

        def score(trace: Trace) -> list[Score]:
            missing = [d for d in judge.dimensions_for(trace) if (trace.id, d.name) not in done]
            return [judge.score(trace, dimension) for dimension in missing]

        sample = traces[: session.config.budget.traces_per_week]
        workers = session.gateway.workers
        unsaved: list[Score] = []
        try:
            for scores in as_finished(score, sample, f"L1, week of {week}", workers):
                unsaved += scores
                if len(unsaved) >= SCORES_PER_SAVE:
                    findings.save_scores(week, unsaved)
                    unsaved = []
        finally:
            findings.save_scores(week, unsaved)
        return findings.scores(week)


def diagnose_week(session: Session, week: date) -> list[Diagnosis]:
    """Held-out traces are never diagnosed, so nothing of them can reach an issue or the memory."""
    judge, findings = session.judge, session.findings
    with session.working_on(f"l2_diagnoses {week}", lock="L2"):
        traces = {t.id: t for t in session.traces.between(week, week, heldout=False)}
        done = {(d.trace_id, d.dimension) for d in findings.diagnoses(week, week) if d.cause}
        scores = [s for s in findings.scores(week) if s.judge == judge.versions.get(s.dimension)]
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

        cases = list(filter(None, session.gateway.map(look_again, low, f"Regrading {week}")))
        _diagnose(session, week, alike(judge, cases, session.baseline) if cases else [])
        return findings.diagnoses(week, week)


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
    with session.working_on(f"issue_labels {week}", lock="L2"):
        groups: dict[object, list[Diagnosis]] = defaultdict(list)
        for diagnosis in findings.diagnoses(week, week):
            if diagnosis.cause and not diagnosis.issue_id:
                groups[family(diagnosis)].append(diagnosis)
        issues = findings.issues()
        labeller = Labeller(session.gateway, session.embed, session.agent.name)
        for key, group in groups.items():
            labels = labeller.label(group, [issue for issue in issues if family(issue) == key])
            findings.add_issues(list(labels.values()))
            findings.save_diagnoses(
                [d.but(issue_id=labels[d.sentence].id) for d in group if d.sentence in labels]
            )
        session.traces.mark_observed(week)

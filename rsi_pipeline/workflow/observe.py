"""A week's scores, diagnoses and issues. Each step does only what is still missing."""

from collections import defaultdict
from datetime import date

from rsi_pipeline.diagnose import memory
from rsi_pipeline.diagnose.causes import alike, diagnose_all, regrade
from rsi_pipeline.diagnose.issues import Labeller, family
from rsi_pipeline.progress import as_finished
from rsi_pipeline.records import Diagnosis, Score, Trace
from rsi_pipeline.subjects import lottery
from rsi_pipeline.workflow.session import Session

SCORES_PER_SAVE = 64  # a killed run pays nothing to judge these again: the replies are stored


def score_week(session: Session, week: date) -> list[Score]:
    judge, findings = session.judge, session.findings
    with session.working_on(f"l1_scores {week}"):
        findings.use_judges(week, list(judge.versions.values()))
        done = {(s.trace_id, s.dimension) for s in findings.scores(week) if s.level is not None}
        traces = sorted(session.traces.between(week, week), key=lambda t: lottery("sample", t.id))

        def score(trace: Trace) -> list[Score]:
            missing = [d for d in judge.rubric.dimensions if (trace.id, d.name) not in done]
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
        low = [
            score
            for score in findings.scores(week)
            if score.low
            and score.trace_id in traces
            and score.judge == judge.versions.get(score.dimension)
            and (score.trace_id, score.dimension) not in done
        ]
        regraded = session.gateway.map(
            lambda score: regrade(judge, traces[score.trace_id], score), low, f"Regrading {week}"
        )
        earlier = {
            name: findings.diagnoses_before(week, name, memory.REMEMBERED)
            for name in {score.dimension for score in low}
        }
        jobs = [
            (
                group,
                session.baseline,
                memory.recall(session.embed, group[0].finding, earlier[group[0].score.dimension]),
            )
            for group in alike(judge, list(filter(None, regraded)), session.baseline)
        ]
        label, workers = f"L2, week of {week}", session.gateway.workers
        for found in as_finished(lambda job: diagnose_all(judge, *job), jobs, label, workers):
            findings.save_diagnoses(found)
        return findings.diagnoses(week, week)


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

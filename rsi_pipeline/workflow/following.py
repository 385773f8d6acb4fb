"""Follows merged edits into production. Nothing here calls a model."""

from datetime import date

from rsi_pipeline.follow.edits import follow, reverse
from rsi_pipeline.follow.slope import Point, Slope, changes_by_people, points
from rsi_pipeline.prompts import without_edits
from rsi_pipeline.quality import as_drawn
from rsi_pipeline.records import Candidate, FollowUp, Judged, Trial, Verdict, WeekSummary
from rsi_pipeline.store.coverage import Coverage
from rsi_pipeline.text import digest
from rsi_pipeline.weeks import WEEK
from rsi_pipeline.workflow.comparable import comparable
from rsi_pipeline.workflow.session import Session

MOST_A_WEEK = 5000  # judged traces behind a prompt version or an edit, drawn by lot


def recent_edits(session: Session) -> list[FollowUp]:
    """Those that have traces to compare, and the newest while it waits for its own."""
    if not (merged := _merged(session)):
        return []
    first = session.window()[0] - session.config.search.window_weeks * WEEK
    weeks = [week for week in comparable(session).weeks if week >= first]
    inputs = [merged, session.rounds.baselines(), session.findings.decisions()]
    found = session.findings.summary(
        "edits",
        (first, date.max),
        [inputs, weeks, session.config.gate.min_pairs],
        lambda: _follow(session, merged, _judged(session, weeks)),
    )
    edits = list(map(FollowUp.model_validate, found))
    waiting = _is_latest_change(session, merged[-1]) and not edits[-1].subjects_after
    return [edit for edit in edits if edit.quality or (waiting and edit is edits[-1])]


def slope(session: Session) -> Slope:
    judges, weeks = comparable(session)
    totals, sizes, draws = session.totals.weeks(), session.traces.counts(), session.marks.draws()
    summaries = [WeekSummary(week=w, traces=sizes[w].traces, **totals[w].figures) for w in weeks]
    traces, merged = _judged(session, weeks), _merged(session)
    prompts = [baseline.prompt for baseline in session.rounds.baselines()]
    return Slope(
        agent=session.agent.name,
        judge=digest(judges, length=8),
        versions=points(traces, lambda trace: trace.version),
        weeks=[
            _point(as_drawn(each, draws.get(each.week), sizes[each.week].subjects))
            for each in summaries
        ],
        weeks_left_out=sorted({*session.traces.per_week()} - {*weeks}),
        changes=len(merged) + changes_by_people(prompts, [trial.candidate for trial in merged]),
        changes_proposed=len(merged),
        edits=_follow(session, merged, traces),
    )


def revert(session: Session, edits: list[FollowUp], setup: str) -> Trial | None:
    """Takes back the newest edit under which quality fell. Each edit is offered once."""
    offered = {
        trial.candidate.reverts
        for trial in session.rounds.trials()
        if not (trial.proposal and trial.proposal.state == "stale")
    }
    for edit in reversed(edits):
        trial = session.rounds.trial(edit.candidate_id)
        if not (edit.fell and edit.quality and trial):
            continue
        merged, baseline = trial.candidate, session.baseline
        # A line that a reviewer reworded cannot be found, but the whole prompt can be put back.
        untouched = _is_latest_change(session, trial)
        prompt = without_edits(baseline, merged) or (merged.baseline if untouched else None)
        if merged.id in offered or not prompt:
            continue
        name = digest(session.agent.name, "revert", merged.id, baseline, length=12)
        candidate = Candidate(
            id=name,
            round=f"with {name}",
            baseline=baseline,
            prompt=prompt,
            rules=[rule.but(text=rule.replaces, replaces=rule.text) for rule in merged.rules],
            reverts=merged.id,
            setup=setup,
        )
        verdict = Verdict(
            status="accepted",
            reason=f"In production, {', '.join(edit.fell)} fell after edit {merged.id} was merged.",
            pairs_used=edit.quality.pairs,
            gain=reverse(edit.quality),
            dimensions={name: reverse(change) for name, change in edit.dimensions.items()},
        )
        return Trial(candidate=candidate, verdict=verdict)
    return None


def _merged(session: Session) -> list[Trial]:
    return [t for t in session.rounds.trials() if t.proposal and t.proposal.state == "merged"]


def _is_latest_change(session: Session, trial: Trial) -> bool:
    latest = len(session.rounds.baselines()) - 1
    return trial.proposal is not None and trial.proposal.merged_in == latest


def _judged(session: Session, weeks: list[date]) -> list[Judged]:
    store = Coverage(session.database, session.agent.name)
    ids = [name for week in weeks for name in store.judged(week)[:MOST_A_WEEK]]
    return session.findings.judged(ids)


def _point(summary: WeekSummary) -> Point:
    """The scorecard's own figures."""
    week, (low, high) = summary.week, summary.interval or (0, 1)
    own = summary.model_dump(include={"subjects", "unscored", "quality"})
    return Point(name=str(week), first_week=week, last_week=week, low=low, high=high, **own)


def _follow(session: Session, merged: list[Trial], traces: list[Judged]) -> list[FollowUp]:
    baselines, min_pairs = session.rounds.baselines(), session.config.gate.min_pairs
    reverted = {trial.candidate.reverts for trial in merged}
    decisions = session.decisions()
    return [
        follow(trial, traces, baselines, min_pairs, decisions.root).but(
            reverted=trial.candidate.id in reverted
        )
        for trial in merged
        if not trial.candidate.reverts
    ]

"""What the store says of an agent. Nothing here calls a model."""

from datetime import date
from pathlib import Path

from rsi_pipeline.diagnose.scorecard import Scorecard, rank
from rsi_pipeline.quality import as_drawn, widened
from rsi_pipeline.records import WeekSummary
from rsi_pipeline.settings import read_text
from rsi_pipeline.weeks import WEEK, WEEKS_PER_TICK, this_week, weeks_between
from rsi_pipeline.workflow import hosts, importing_files
from rsi_pipeline.workflow.following import recent_edits
from rsi_pipeline.workflow.importing import waiting_inputs, week_due
from rsi_pipeline.workflow.session import Session

LATE_WEEKS = 2  # observed again, for traces that come late


def scorecard(session: Session, weeks: tuple[date, date] | None = None) -> Scorecard:
    first, last = weeks or session.window()
    counts, totals = session.traces.counts(), session.totals.weeks()
    within = {week: each for week, each in totals.items() if first <= week <= last}
    # The quiet weeks since the newest trace are shown too, or a broken export would look healthy.
    until = last if weeks else min(this_week(), last + LATE_WEEKS * WEEK)
    # A window that reaches back over a gap does not list every empty week of it.
    listed = first if weeks else last - session.config.search.window_weeks * WEEK
    summaries = [
        WeekSummary(
            week=week,
            traces=counts[week].traces if week in counts else 0,
            sample_rate=round(figures["judged"] / counts[week].runs, 6) if figures else None,
            **figures,
        )
        for week in weeks_between(first, until)
        if week in counts or week >= listed
        for figures in [within[week].figures if week in within and week in counts else {}]
    ]
    draws = session.marks.draws()
    summaries = [
        as_drawn(w, draws.get(w.week), counts[w.week].subjects) if w.traces else w
        for w in summaries
    ]
    if session.config.inputs:
        summaries = [_with_unanswered(session, week) for week in summaries]
    decisions = session.decisions()
    roots = {each.issue_id: decisions.root(each.issue_id) for each in session.findings.decisions()}
    issues = rank(
        decisions.roots(),
        session.totals.sightings(first, last, roots),
        {decisions.root(name): week for week in reversed(totals) for name in totals[week].issues},
        {(name, week): n for week in within for name, n in within[week].examined.items()},
        WEEKS_PER_TICK[session.config.cadence],
    )
    return Scorecard(
        agent=session.agent.name,
        weeks=summaries if counts or weeks else [],
        issues=[issue for issue in issues if not decisions.is_dismissed(issue.id)],
        dismissed=[issue for issue in issues if decisions.is_dismissed(issue.id)],
        edits=recent_edits(session) if (first, last) == session.window() else [],
    )


def _with_unanswered(session: Session, week: WeekSummary) -> WeekSummary:
    lost = session.marks.get(f"unanswered {week.week}") or 0
    return widened(week, lost and lost / (lost + week.traces), "Some inputs got no answer.")


def weeks_to_observe(session: Session, now: date, *, imported: bool) -> tuple[date, date]:
    """From the oldest week with work left, to this one. `imported` says that the files are in."""
    unobserved = (week for week, counts in session.traces.counts().items() if counts.unobserved)
    starts = [*unobserved, *map(week_due, waiting_inputs(session))]
    starts = [week for week in starts if week >= session.agent.first_week]
    starts.append(session.window()[0])  # free, unless the judge has changed
    if until := session.traces.observed_until():
        starts.append(max(until - LATE_WEEKS * WEEK, min(session.traces.per_week(), default=until)))
    elif not imported:
        starts.append(session.agent.first_week)
    return max(min([*starts, now]), session.agent.first_week), now


def notes(session: Session) -> list[str]:
    """What a user would not expect a run to leave out."""
    files = [session.agent.folder / prompt.file for prompt in session.config.prompts.values()]
    on_disk = hosts.of_prompts(session.agent, session.home, on_disk=True)
    edited = (
        all(map(Path.is_file, files)) and on_disk.baseline().split() != session.baseline.split()
    )
    name = "A prompt" if files[1:] else files[0].name
    weeks = session.traces.per_week()
    early = sum(n for week, n in weeks.items() if week < session.agent.first_week)
    late = sum(n for week, n in weeks.items() if week > this_week())
    open_ = session.spans.waiting()
    kept, window = session.config.retention_weeks, session.config.search.window_weeks
    found = {
        f"A round reads {window} weeks, and only {kept} keep their text.": kept and kept < window,
        "An edit to the rubric was merged, and is not in this folder. Pull it.": _behind(session),
        f"{name} differs from the base branch's. The base branch's is the baseline.": edited,
        f"Traces before `since` in agent.yaml are not observed ({early}). Set it earlier.": early,
        f"Traces dated after this week wait until their week comes ({late}).": late,
        f"Runs with no root span yet wait ten minutes for more spans ({open_}).": open_,
    }
    return [note for note, number in found.items() if number] + importing_files.notes(session)


def _behind(session: Session) -> bool:
    text, trials = read_text(session.agent.rubric_file), session.judge_rounds.trials()
    merged = [t.candidate for t in trials if t.proposal and t.proposal.state == "merged"]
    return any(text == candidate.baseline for candidate in merged[-1:])

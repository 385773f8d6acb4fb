"""Sets the stored reviews beside the judges' scores."""

from collections import defaultdict
from datetime import date

from rsi_pipeline.calibrate.agreement import Agreement, study
from rsi_pipeline.calibrate.queue import Key
from rsi_pipeline.calibrate.ratings import Rating
from rsi_pipeline.calibrate.weights import chances
from rsi_pipeline.records import Queued, Review, Score, Trace
from rsi_pipeline.workflow import reviewing
from rsi_pipeline.workflow.importing import week_due
from rsi_pipeline.workflow.session import Session


def unjudged(session: Session) -> list[Key]:
    known = todays_scores(session)
    return [key for key in reviewing.standing(session) if key not in known]


def rejudge(session: Session) -> None:
    """Reviews outlive a judge, so today's scores those of their rows that it has not."""
    judge, missing = session.judge, unjudged(session)
    with session.working_on("agreement"):
        traces = session.traces.by_id([trace_id for trace_id, _ in missing])
        scores = session.gateway.map(
            lambda key: judge.score(traces[key[0]], judge.rubric.dimension(key[1])),
            missing,
            "Judging reviewed rows",
        )
    # Not among the week's scores: a few chosen rows would pass for the week's quality.
    with session.working_on("reviews"):
        queued = session.reviews.queue()
        session.reviews.enqueue(
            [queued[key].but(score=score) for key, score in zip(missing, scores, strict=True)]
        )


def measured(session: Session) -> Agreement:
    rejudge(session)
    return agreement(session)


def agreement(session: Session, *, whole: bool = True) -> Agreement:
    """Calls no model. Only the corrected mean needs the `whole` window's scores."""
    rubric, reviewed = session.agent.rubric, with_causes(session)
    min_kappa = session.config.calibration.min_kappa
    if not reviewed:
        return study([], min_kappa, rubric.names())
    queued, stored = session.reviews.queue(), session.reviews.scored_in_queue()
    first, last = session.window()
    window = session.reviews.scored(first, last) if whole else stored
    window = {key: row for key, row in window.items() if first <= row.week <= last}
    newest_last = sorted(window.values(), key=lambda row: row.week)
    versions = {row.score.dimension: row.score.judge for row in newest_last}
    # A run with --model leaves scores by another judge than agent.yaml names.
    today = _scores(session, session.judge.versions)
    versions |= {score.dimension: score.judge for score in today.values()}
    scores = _scores(session, versions)
    traces = session.traces.by_id([trace_id for trace_id, _ in reviewed])
    chance = _chances(session, [queued[key] for key in reviewed], traces)
    drawn_from = _weeks_drawn_from([queued[key] for key in chance])

    ratings = {
        key: Rating(row.subject, key[1], row.score.level)
        for key, row in window.items()
        if row.week in drawn_from[key[1]] and row.score.judge == versions[key[1]]
        if row.score.level is not None
    }
    for key, reviews in reviewed.items():
        if key in scores and (level := scores[key].level) is not None:
            ratings[key] = Rating(
                subject=traces[key[0]].subject,
                dimension=key[1],
                judge=level,
                people=[review.level for review in reviews],
                probability=chance.get(key),
                cause=stored[key].cause if key in stored else None,
                causes=[review.cause for review in reviews if review.cause],
                current=key in ratings,
            )
    weeks = sorted({window[key].week for key, rating in ratings.items() if rating.current})
    return study(list(ratings.values()), min_kappa, rubric.names()).but(weeks=weeks)


def random_chances(session: Session) -> dict[Key, float]:
    queued, keys = session.reviews.queue(), reviewing.standing(session)
    traces = session.traces.by_id([trace_id for trace_id, _ in keys])
    return _chances(session, [queued[key] for key in keys], traces)


def _chances(session: Session, items: list[Queued], traces: dict[str, Trace]) -> dict[Key, float]:
    weeks = {item.key: week_due(traces[item.trace_id]) for item in items}
    return chances(items, weeks, session.totals.scored())


def flagged(session: Session) -> list[str]:
    return agreement(session, whole=False).having("flagged")


def flag_notes(session: Session) -> list[str]:
    return [
        f"The judge of {name} is flagged, so no edit aims at its issues. See `rsi agreement`."
        for name in flagged(session)
    ]


def todays_scores(session: Session) -> dict[Key, Score]:
    return _scores(session, session.judge.versions)


def with_causes(session: Session) -> dict[Key, list[Review]]:
    """Who names causes, and passes a row, says that any low score of it is the judge's fault.

    In a spreadsheet they cannot say so outright, since they do not see the score.
    """
    rubric, reviewed = session.agent.rubric, reviewing.standing(session)
    naming = {r.reviewer.casefold() for reviews in reviewed.values() for r in reviews if r.cause}

    def completed(review: Review) -> Review:
        implied = review.reviewer.casefold() in naming and not rubric.is_low(review.level)
        return review.but(cause="judge") if implied and not review.cause else review

    return {key: list(map(completed, reviews)) for key, reviews in reviewed.items()}


def _scores(session: Session, versions: dict[str, str]) -> dict[Key, Score]:
    """The queue's rows that these versions of the judge have scored."""
    found = [item.score for item in session.reviews.queue().values() if item.score]
    found += [row.score for row in session.reviews.scored_in_queue().values()]
    return {
        (score.trace_id, score.dimension): score
        for score in found
        if score.level is not None and score.judge == versions.get(score.dimension)
    }


def _weeks_drawn_from(items: list[Queued]) -> dict[str, set[date]]:
    weeks = defaultdict(set)
    for item in items:
        weeks[item.dimension].update(item.weeks)
    return weeks

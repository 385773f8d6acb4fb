"""Sets the stored reviews beside the judges' scores."""

from collections import defaultdict
from datetime import date

from rsi_pipeline.calibrate.agreement import Agreement, study
from rsi_pipeline.calibrate.guidance import L2
from rsi_pipeline.calibrate.queue import Key
from rsi_pipeline.calibrate.ratings import Rating
from rsi_pipeline.calibrate.tuned import tuned_on
from rsi_pipeline.calibrate.weights import chances, skipped
from rsi_pipeline.records import Queued, Review, Score, Trace
from rsi_pipeline.text import count
from rsi_pipeline.workflow import reviewing
from rsi_pipeline.workflow.importing import week_due
from rsi_pipeline.workflow.session import Session

MEASURED = "judges of reviewed rows"  # the versions that were last set beside the reviews


def unjudged(session: Session, versions: dict[str, str] | None = None) -> list[Key]:
    known = scores_by(session, versions or _versions(session))
    expired = session.reviews.expired()
    return [
        key for key in reviewing.standing(session) if key not in known and key[0] not in expired
    ]


def rejudge(session: Session) -> None:
    """Reviews outlive a judge, so today's scores those of their rows that it has not."""
    judge, missing = session.judge, unjudged(session, session.judge.versions)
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
        session.marks.set(MEASURED, judge.versions)


def measured(session: Session) -> Agreement:
    rejudge(session)
    return agreement(session)


def agreement(session: Session, *, whole: bool = True) -> Agreement:
    """Calls no model. Only the corrected mean needs the `whole` window's scores."""
    rubric, reviewed = session.agent.rubric, with_causes(session)
    min_kappa = session.config.calibration.min_kappa
    coded = [dimension.name for dimension in rubric.dimensions if dimension.is_coded]
    if not reviewed:
        return study([], min_kappa, rubric.names(), coded)
    queued, stored = session.reviews.queue(), session.reviews.scored_in_queue()
    first, last = session.window()
    window = session.reviews.scored(first, last) if whole else stored
    window = {key: row for key, row in window.items() if first <= row.week <= last}
    versions = _versions(session)
    scores = scores_by(session, versions)
    traces = session.traces.by_id([trace_id for trace_id, _ in reviewed])
    tuned = tuned_on(rubric, session.judge_rounds.searches(), session.reviews.all(), traces)
    untuned = [key for key in reviewed if (traces[key[0]].subject, key[1]) not in tuned]
    chance = _chances(session, [queued[key] for key in untuned], traces)
    drawn_from = _weeks_drawn_from([queued[key] for key in chance])

    ratings = {
        key: Rating(row.subject, key[1], row.score.level)
        for key, row in window.items()
        if row.week in drawn_from[key[1]] and row.score.judge == versions.get(key[1])
        if row.score.level is not None
    }
    for key, reviews in reviewed.items():
        if key in scores and (level := scores[key].level) is not None:
            subject = traces[key[0]].subject
            ratings[key] = Rating(
                subject=subject,
                dimension=key[1],
                judge=level,
                people=[review.level for review in reviews],
                probability=chance.get(key),
                cause=stored[key].cause if key in stored and (subject, L2) not in tuned else None,
                causes=[review.cause for review in reviews if review.cause],
                current=key in ratings,
            )
    weeks = sorted({window[key].week for key, rating in ratings.items() if rating.current})
    passed_over = skipped(queued.values(), reviewed)
    found = study(list(ratings.values()), min_kappa, rubric.names(), coded, passed_over)
    return found.but(weeks=weeks)


def _versions(session: Session) -> dict[str, str]:
    """The judges that were last measured, or else last in force. Never the reader's own."""
    newest_last = sorted(session.reviews.scored_in_queue().values(), key=lambda row: row.week)
    measured = scores_by(session, session.marks.get(MEASURED) or {}).values()
    found = [*(row.score for row in newest_last), *measured]
    return {score.dimension: score.judge for score in found}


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
    notes = [
        f"The judge of {name} is flagged, so no edit aims at its issues. See `rsi agreement`."
        for name in flagged(session)
    ]
    rubric, counted = session.agent.rubric, reviewing.standing(session)
    lost = {r.key for r in session.reviews.all() if r.dimension in rubric.names()} - counted.keys()
    if lost:
        notes.append(
            f"The reviews of {count(len(lost), 'row')} are on another scale than the rubric's, "
            "so they neither calibrate nor flag a judge. Review those rows again."
        )
    return notes


def todays_scores(session: Session) -> dict[Key, Score]:
    return scores_by(session, _versions(session))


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


def scores_by(session: Session, versions: dict[str, str]) -> dict[Key, Score]:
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

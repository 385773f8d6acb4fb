"""Compares the stored reviews with the judges' scores."""

from rsi_pipeline._util.text import count
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Queued, Review, Score, Trace
from rsi_pipeline.core.weeks import week_due
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.reviews import answers
from rsi_pipeline.reviews.measures import Rating
from rsi_pipeline.reviews.queue import Key, chances, skipped
from rsi_pipeline.reviews.study import Agreement, study
from rsi_pipeline.reviews.tuned import L2, tuned_on
from rsi_pipeline.store import Store

MEASURED = "judges of reviewed rows"  # the versions that were last compared with the reviews


def unjudged(rubric: Rubric, store: Store, versions: dict[str, str] | None = None) -> list[Key]:
    known = scores_by(store, versions)
    reviewed, expired = answers.standing(rubric, store), store.reviews.expired()
    return [key for key in reviewed if key not in known and key[0] not in expired]


def rejudge(store: Store, judge: Judge) -> None:
    """Has today's judge score the reviewed rows that only an earlier version has scored."""
    missing = unjudged(judge.rubric, store, judge.versions)
    with store.working_on("agreement"):
        traces = store.traces.by_id([trace_id for trace_id, _ in missing])
        scores = judge.gateway.map(
            lambda key: judge.score(traces[key[0]], judge.rubric.dimension(key[1])),
            missing,
            "Judging reviewed rows",
        )
    # These go in the queue. Among the week's scores, a few chosen rows would pass for its quality.
    with store.working_on("reviews"):
        queued = store.reviews.queue()
        store.reviews.enqueue(
            [queued[key].but(score=score) for key, score in zip(missing, scores, strict=True)]
        )
        store.marks.set(MEASURED, judge.versions)


def measured(agent: Agent, store: Store, judge: Judge) -> Agreement:
    rejudge(store, judge)
    return agreement(agent, store)


def agreement(agent: Agent, store: Store, *, whole: bool = True) -> Agreement:
    """Calls no model. Only the corrected mean needs the `whole` window's scores."""
    rubric, reviewed = agent.rubric, with_causes(agent.rubric, store)
    min_kappa = agent.config.calibration.min_kappa
    coded = [dimension.name for dimension in rubric.dimensions if dimension.is_coded]
    if not reviewed:
        return study([], min_kappa, rubric.names(), coded)
    queued, stored = store.reviews.queue(), store.reviews.scored_in_queue()
    first, last = store.window()
    window = store.reviews.scored(first, last) if whole else stored
    window = {key: row for key, row in window.items() if first <= row.week <= last}
    versions = _versions(store)
    scores = scores_by(store, versions)
    traces = store.traces.by_id([trace_id for trace_id, _ in reviewed])
    tuned = tuned_on(rubric, store.judge_rounds.searches(), store.reviews.all(), traces)
    untuned = [key for key in reviewed if (traces[key[0]].subject, key[1]) not in tuned]
    chance = _chances(store, [queued[key] for key in untuned], traces)
    drawn_from = {(key[1], week) for key in chance for week in queued[key].weeks}

    ratings = {
        key: Rating(row.subject, key[1], row.score.level)
        for key, row in window.items()
        if (key[1], row.week) in drawn_from and row.score.judge == versions.get(key[1])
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


def random_chances(rubric: Rubric, store: Store) -> dict[Key, float]:
    queued, keys = store.reviews.queue(), answers.standing(rubric, store)
    traces = store.traces.by_id([trace_id for trace_id, _ in keys])
    return _chances(store, [queued[key] for key in keys], traces)


def flagged(agent: Agent, store: Store) -> list[str]:
    return agreement(agent, store, whole=False).having("flagged")


def flag_notes(agent: Agent, store: Store) -> list[str]:
    notes = [
        f"The judge of {name} is flagged, so no edit aims at its issues. See `rsi agreement`."
        for name in flagged(agent, store)
    ]
    rubric, counted = agent.rubric, answers.standing(agent.rubric, store)
    lost = {r.key for r in store.reviews.all() if r.dimension in rubric.names()} - counted.keys()
    if lost:
        notes.append(
            f"The reviews of {count(len(lost), 'row')} are on another scale than the rubric's, "
            "so they neither calibrate nor flag a judge. Review those rows again."
        )
    return notes


def with_causes(rubric: Rubric, store: Store) -> dict[Key, list[Review]]:
    """The reviews. Where a reviewer who names causes passes a row, its cause is `judge`.

    A spreadsheet hides the score, so the reviewer cannot say that a low one is a mistake.
    """
    reviewed = answers.standing(rubric, store)
    naming = {r.reviewer.casefold() for reviews in reviewed.values() for r in reviews if r.cause}

    def completed(review: Review) -> Review:
        implied = review.reviewer.casefold() in naming and not rubric.is_low(review.level)
        return review.but(cause="judge") if implied and not review.cause else review

    return {key: list(map(completed, reviews)) for key, reviews in reviewed.items()}


def scores_by(store: Store, versions: dict[str, str] | None = None) -> dict[Key, Score]:
    """The queue's rows that these versions of the judge have scored, or by default today's."""
    versions = _versions(store) if versions is None else versions
    found = [item.score for item in store.reviews.queue().values() if item.score]
    found += [row.score for row in store.reviews.scored_in_queue().values()]
    return {s.key: s for s in found if s.level is not None and s.judge == versions.get(s.dimension)}


def _versions(store: Store) -> dict[str, str]:
    """The versions last measured, or else last in force, whatever the reader's settings are."""
    newest_last = sorted(store.reviews.scored_in_queue().values(), key=lambda row: row.week)
    measured = scores_by(store, store.marks.get(MEASURED) or {}).values()
    found = [*(row.score for row in newest_last), *measured]
    return {score.dimension: score.judge for score in found}


def _chances(store: Store, items: list[Queued], traces: dict[str, Trace]) -> dict[Key, float]:
    weeks = {item.key: week_due(traces[item.trace_id]) for item in items}
    return chances(items, weeks, store.totals.scored())

"""Where today's judges differ from people, and the faults that recur there."""

from rsi_pipeline.calibrate import faults
from rsi_pipeline.calibrate.faults import Faults
from rsi_pipeline.calibrate.referee import Referee, Reviewed
from rsi_pipeline.core.subjects import split_of
from rsi_pipeline.loop.diagnose.issues import Labeller
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.optimize.adapter import Adapter, Result
from rsi_pipeline.reviews import agreement
from rsi_pipeline.reviews.queue import Key, review_subject
from rsi_pipeline.reviews.tuned import L2
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store


def reviewed_rows(store: Store, judge: Judge, program: Program) -> dict[str, dict[Key, Reviewed]]:
    """For each judge that has reviews: L1 on a dimension, or L2.

    A subject that is held out for the agent can test a judge's edit, and is never tuned on.
    """
    agreement.rejudge(store, judge)
    scores, reviews = (
        agreement.scores_by(store, judge.versions),
        agreement.with_causes(judge.rubric, store),
    )
    traces = store.traces.by_id([trace_id for trace_id, _ in reviews])
    hidden, expired = store.reviews.held_out(), store.reviews.expired()
    found: dict[str, dict[Key, Reviewed]] = {}
    for key in sorted(reviews.keys() & scores.keys()):
        trace, score = traces[key[0]], scores[key]
        is_tuned_on = split_of(review_subject(trace.subject)) != "heldout"
        if trace.id in expired or (is_tuned_on and trace.id in hidden):
            continue
        found.setdefault(key[1], {})[key] = Reviewed(trace, score, reviews[key])
        if score.low and (named := [review for review in reviews[key] if review.cause]):
            trace = trace.but(prompt=trace.prompt or program.baseline)
            found.setdefault(L2, {})[key] = Reviewed(trace, score, named)
    return found


def survey(referee: Referee) -> list[Result]:
    """Today's answers on train and dev. With no scope, L1's come from the cache."""
    adapter = Adapter(referee.run_instructions, referee, "")
    asked = [row for row in referee.questions() if split_of(row.subject) != "heldout"]
    adapter.run([referee.instructions()], asked)
    return list(adapter.results.values())


def find_faults(store: Store, judge: Judge, program: Program) -> Faults:
    rows, found = reviewed_rows(store, judge, program), Faults()
    labeller = Labeller(judge.gateway, judge.gateway.embed, store.judge_rounds.agent)
    with store.working_on("judge_faults"):
        for target in rows:
            referee = Referee(judge, target, rows[target])
            found += faults.find(referee, labeller, survey(referee))
        store.reviews.save_study(found)
    return found

"""Where today's judges differ from people, and the faults that recur there."""

from rsi_pipeline.calibrate import faults
from rsi_pipeline.calibrate.faults import Faults
from rsi_pipeline.calibrate.guidance import L2
from rsi_pipeline.calibrate.queue import Key, review_subject
from rsi_pipeline.calibrate.referee import Referee, Reviewed
from rsi_pipeline.diagnose.issues import Labeller
from rsi_pipeline.optimize.adapter import Adapter, Result
from rsi_pipeline.subjects import split_of
from rsi_pipeline.workflow import agreement
from rsi_pipeline.workflow.session import Session


def reviewed_rows(session: Session) -> dict[str, dict[Key, Reviewed]]:
    """For each judge that has reviews: L1 on a dimension, or L2.

    A subject that is held out for the agent can test a judge's edit, and is never tuned on.
    """
    agreement.rejudge(session)
    scores, reviews = (
        agreement.scores_by(session, session.judge.versions),
        agreement.with_causes(session),
    )
    traces = session.traces.by_id([trace_id for trace_id, _ in reviews])
    hidden, expired = session.reviews.held_out(), session.reviews.expired()
    found: dict[str, dict[Key, Reviewed]] = {}
    for key in sorted(reviews.keys() & scores.keys()):
        trace, score = traces[key[0]], scores[key]
        is_tuned_on = split_of(review_subject(trace.subject)) != "heldout"
        if trace.id in expired or (is_tuned_on and trace.id in hidden):
            continue
        found.setdefault(key[1], {})[key] = Reviewed(trace, score, reviews[key])
        if score.low and (named := [review for review in reviews[key] if review.cause]):
            trace = trace.but(prompt=trace.prompt or session.baseline)
            found.setdefault(L2, {})[key] = Reviewed(trace, score, named)
    return found


def survey(referee: Referee) -> list[Result]:
    """Today's answers on train and dev. With no scope, L1's come from the cache."""
    adapter = Adapter(referee.run_instructions, referee, "")
    asked = [row for row in referee.questions() if split_of(row.subject) != "heldout"]
    adapter.run([referee.instructions()], asked)
    return list(adapter.results.values())


def find_faults(session: Session) -> Faults:
    rows, found = reviewed_rows(session), Faults()
    labeller = Labeller(session.gateway, session.embed, session.judge_rounds.agent)
    with session.working_on("judge_faults"):
        for target in rows:
            referee = Referee(session.judge, target, rows[target])
            found += faults.find(referee, labeller, survey(referee))
        session.reviews.save_study(found)
    return found

"""Runs today's prompt and judge several times on a few subjects, to see what varies."""

from rsi_pipeline.calibrate import variance
from rsi_pipeline.calibrate.variance import Variance
from rsi_pipeline.subjects import one_per_subject
from rsi_pipeline.workflow.session import Session


def study_variance(session: Session) -> Variance:
    config, traces = session.config, session.traces.between(*session.window(), heldout=False)
    sample = one_per_subject(traces, "variance")[: config.calibration.variance_subjects]
    with session.working_on("score_variance"):
        found = variance.study(
            session.runner, session.judge, session.baseline, sample, config.gate.min_pairs
        )
        session.reviews.save_study(found)
    return found

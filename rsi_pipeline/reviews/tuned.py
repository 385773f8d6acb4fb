"""The reviews that a judge was tuned on. It agrees with those by construction."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from rsi_pipeline.core.records import Review, Trace, Trial
from rsi_pipeline.core.subjects import review_subject, split_of
from rsi_pipeline.loop.judge.rubric import Cutoffs, Rubric

L2 = "L2 causes"  # with a space, so that no dimension has this name
CUTOFFS = "cutoffs: "  # starts the text of a rule that sets them


def tuned_on(
    rubric: Rubric,
    searches: Iterable[tuple[Trial, datetime]],
    reviews: Iterable[Review],
    traces: Mapping[str, Trace],
) -> set[tuple[str, str]]:
    """Pairs each subject with the judges that its reviews tuned."""
    last: dict[str, datetime] = {}
    for trial, time in searches:
        (target,) = trial.candidate.aim
        if target in (L2, *rubric.names()) and _took_effect(trial, _tuning(rubric, target)):
            last[target] = max(time, last.get(target, time))
    return {
        (trace.subject, target)
        for review in reviews
        for target in last.keys() & {review.dimension, L2}
        if review.time <= last[target] and (trace := traces.get(review.trace_id))
        if split_of(review_subject(trace.subject)) != "heldout"
    }


def _took_effect(trial: Trial, guidance: list[str]) -> bool:
    """An open proposal counts, since it may have been reworded and merged after the last round."""
    state = trial.proposal.state if trial.proposal else None
    is_copied = any(rule.text in guidance for rule in trial.candidate.rules)
    return is_copied or state == "merged" or (state == "open" and bool(guidance))


def guidance_of(rubric: Rubric, target: str) -> list[str]:
    return rubric.diagnosis_guidance if target == L2 else rubric.dimension(target).guidance


def cutoffs_line(cutoffs: Cutoffs) -> str:
    return f"{CUTOFFS}{cutoffs}"


def _tuning(rubric: Rubric, target: str) -> list[str]:
    cutoffs = rubric.dimension(target).cutoffs if target != L2 else {}
    return guidance_of(rubric, target) + [cutoffs_line(cutoffs)] * bool(cutoffs)

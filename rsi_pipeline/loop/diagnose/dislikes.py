"""Diagnoses the traces that users disliked, and finds in them what the rubric misses.

Users choose what they rate, so none of this enters an issue's count, the quality or the gate.
"""

from collections.abc import Sequence
from datetime import date

from rsi_pipeline._util.progress import as_finished
from rsi_pipeline.core.records import FEEDBACK, Diagnosis, Score, Trace
from rsi_pipeline.core.subjects import in_turns
from rsi_pipeline.loop.budget import OVERRUN, Plan
from rsi_pipeline.loop.diagnose.causes import Case, diagnose
from rsi_pipeline.loop.diagnose.grouping import Labeller
from rsi_pipeline.loop.diagnose.labels import save_labels
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

SHARE = OVERRUN / 2  # of the run's budget, at most, after the low scores have had theirs
MOST, MOST_OF_A_SUBJECT = 200, 2  # traces in a run
PLEASING = Dimension(
    name="feedback",
    description="The user is satisfied with the answer.",
    levels={1: "The user is not."},
)


def diagnose_dislikes(
    store: Store, judge: Judge, plan: Plan, program: Program, weeks: Sequence[date]
) -> None:
    """Reads back over the window, since feedback comes days after its trace."""
    if not (weeks and store.feedback.middles()):
        return
    first, last = min(*weeks, store.window(max(weeks))[0]), max(weeks)
    with store.working_on(f"l2_diagnoses {last}", lock="L2"):
        if cards := store.feedback.unexplained(first, last):
            room = plan.fits(plan.costs.low_score + plan.costs.scoring, SHARE)
            cards = in_turns(cards, "dislike", MOST_OF_A_SUBJECT)[: min(room, MOST)]
            with plan.share("l2", SHARE):
                for page in store.traces.pages(cards):
                    _diagnose(store, judge, program.baseline, page)
        missed = [each for _, each in store.feedback.diagnoses(first, last) if is_missed(each)]
        if new := [each for each in missed if not each.issue_id]:
            with plan.share("l2", SHARE):
                _label(store, judge, new, missed)


def is_missed(diagnosis: Diagnosis) -> bool:
    """Whether L1 passed the trace, although the agent was at fault."""
    return diagnosis.cause == "rubric"


def _diagnose(store: Store, judge: Judge, prompt: str, page: list[Trace]) -> None:
    ids = [trace.id for trace in page]
    judge_of_users = judge.of(judge.rubric.model_copy(update={"dimensions": [PLEASING]}))
    said, known = store.feedback.of(ids), {s.key: s for s in store.findings.scores_of(ids)}

    def explain(trace: Trace) -> list[Diagnosis]:
        # These scores are not stored: the week's sample must stay random.
        scores = [
            known.get((trace.id, each.name)) or judge.score(trace, each)
            for each in judge.dimensions_for(trace)
        ]
        if any(score.level is None and score.applies for score in scores):
            return []  # the next run tries again
        comments = " ".join(each.comment for each in said[trace.id]).strip()
        finding = "The user disliked it" + (f", and wrote: {comments}" if comments else ".")
        about = Score(trace_id=trace.id, dimension=PLEASING.name, judge=FEEDBACK, note=finding)
        if not (found := diagnose(judge_of_users, Case(trace, about, finding), prompt)):
            return []
        # To L2, `rubric` would mean that the user is unreasonable.
        cause = None if found.cause == "rubric" else found.cause
        is_gap = cause not in (None, "data") and not any(score.low for score in scores)
        return [found.but(dimension=FEEDBACK, cause="rubric" if is_gap else cause)]

    for found in as_finished(explain, page, "L2, on disliked traces", judge.gateway.workers):
        store.findings.save_diagnoses(found)


def _label(store: Store, judge: Judge, new: list[Diagnosis], missed: list[Diagnosis]) -> None:
    own = [issue for issue in store.findings.issues() if issue.dimension == FEEDBACK]
    others = {issue.id for issue in own if issue.is_other}
    unplaced = [each for each in missed if each.issue_id in others]
    labeller = Labeller(judge.gateway, store.name, missed)
    labels = labeller.label(new, [issue for issue in own if not issue.is_other], unplaced)
    save_labels(store, [(d, labels[d.sentence]) for d in new + unplaced if d.sentence in labels])

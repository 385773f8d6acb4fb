"""The loop. Each step is a Dagster asset, and the store carries its result to the next."""

from datetime import date

from rsi_pipeline._util.text import as_text
from rsi_pipeline.core.records import BadRow, Blame, CodeFix, Round, Trial
from rsi_pipeline.loop.diagnose.dislikes import diagnose_dislikes
from rsi_pipeline.loop.diagnose.labels import label_week
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.diagnose.weeks import diagnose_weeks
from rsi_pipeline.loop.follow.revert import weigh_revert
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.ingest.inputs import run_inputs
from rsi_pipeline.loop.judge.weeks import score_weeks
from rsi_pipeline.loop.optimize.blame.command import blame_issue
from rsi_pipeline.loop.optimize.candidates import seek_candidate
from rsi_pipeline.loop.optimize.code_fixes import fix_code
from rsi_pipeline.loop.publish.proposals import propose, refresh
from rsi_pipeline.loop.screen.picks import screen_weeks
from rsi_pipeline.loop.validate.retire import retire_outdated
from rsi_pipeline.loop.validate.trial import validate_latest
from rsi_pipeline.reviews.agreement import measured
from rsi_pipeline.session import Session


def ingest(run: Session, weeks: list[date]) -> list[BadRow]:
    """Stores the new traces, and gives the rows that were set aside."""
    run.agent.rubric.load_graders()  # they see each trace before it is redacted
    bad_rows = import_traces(run.agent, run.store)
    run_inputs(run.agent, run.store, run.gateway, run.program, run.plan(), weeks)
    return bad_rows


def score(run: Session, weeks: list[date]) -> None:
    """L1: scores a sample of each week against the rubric, and what the screen picks."""
    score_weeks(run.store, run.judge, run.plan(), weeks)
    screen_weeks(run.store, run.judge, run.plan(), weeks)


def diagnose(run: Session, weeks: list[date]) -> None:
    """L2: finds the cause of each low score, and of each dislike by a user."""
    diagnose_weeks(run.agent.config, run.store, run.judge, run.program, run.plan(), weeks)
    diagnose_dislikes(run.store, run.judge, run.plan(), run.program, weeks)


def count_issues(run: Session, week: date) -> None:
    """Groups the causes into issues that recur."""
    offered = as_text([run.program.baseline, run.agent.output_schema])
    label_week(run.store, run.judge, run.plan(), week, offered)


def blame(run: Session, issue_id: str = "", dimension: str = "") -> Blame:
    """Finds the lines that cause an issue. A search does this itself, for each of its issues."""
    with run.store.working_on("blame", lock="round"):
        return blame_issue(run.agent, run.store, run.judge, run.program, issue_id, dimension)


def find_candidate(run: Session) -> Round:
    """Has GEPA search for an edit that answers the top issues, or says why there is none."""
    agent, store, judge, program, plan = run.agent, run.store, run.judge, run.program, run.plan()
    with store.working_on("round"):
        refresh(agent, store, program)  # learns which proposals people have merged or closed
        flagged = measured(agent, store, judge).having("flagged")  # judges that people dispute
        retire_outdated(agent, store, judge, program)
        card = scorecard_of(agent, store)
        revert = weigh_revert(agent, store, judge, program, plan, card.edits)
        found = revert or seek_candidate(agent, store, judge, program, plan, card, flagged)
        store.rounds.save(found)
    return found


def validate(run: Session) -> Trial | None:
    """Tests the candidate on held-out subjects."""
    return validate_latest(run.agent, run.store, run.judge, run.program, run.plan())


def publish(run: Session, candidate_id: str | None = None) -> tuple[Trial | None, str]:
    """Opens a pull request for an accepted candidate, and says what it did."""
    return propose(run.agent, run.store, run.judge, run.program, candidate_id)


def mend_code(run: Session, issue_id: str = "") -> CodeFix:
    """Has the coding agent mend an issue that no prompt can, under the same gate."""
    return fix_code(run.examiner(), issue_id)

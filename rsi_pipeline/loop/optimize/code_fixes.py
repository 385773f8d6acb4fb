"""Gives the coding agent an issue that no prompt can mend, and proposes what passes the gate."""

from datetime import UTC, datetime

from more_itertools import unique_everseen

from rsi_pipeline._util.commands import CommandFailed
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.git import git
from rsi_pipeline._util.text import as_text, digest, one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core import markdown
from rsi_pipeline.core.records import CodeFix, Diagnosis, Trace, Try
from rsi_pipeline.core.subjects import in_turns
from rsi_pipeline.loop.diagnose.scorecard import Standing, scorecard_of
from rsi_pipeline.loop.optimize.coding_agent import Written, written
from rsi_pipeline.loop.optimize.examiner import Examiner
from rsi_pipeline.loop.optimize.user_data import UserData
from rsi_pipeline.loop.publish import descriptions, hosts
from rsi_pipeline.loop.publish.hosts.host import Draft
from rsi_pipeline.store import Store

IN_CODE = ("tool", "data")  # causes
LEAST_SUBJECTS, EXAMPLES, LONGEST_PART = 2, 5, 3000
INTERRUPTED = "It was interrupted, and is not started again by itself."
Cases = list[tuple[Diagnosis, Trace]]


def fix_code(examiner: Examiner, issue_id: str = "") -> CodeFix:
    """By itself, it takes each issue once, and none while an earlier fix waits for a person."""
    agent, store = examiner.agent, examiner.store
    if not agent.config.coding_agent:
        raise RsiError(f"{agent.name} has no coding agent. Set triage.dispatch.command.")
    with store.working_on("code fix"):
        earlier = [_followed(agent, store, fix) for fix in store.marks.code_fixes()]
        if waiting := [fix for fix in earlier if fix.is_open and issue_id in ("", fix.issue_id)]:
            return waiting[-1]
        issues, taken = scorecard_of(agent, store).issues, {fix.issue_id for fix in earlier}
        due = (i for i in issues if (i.id == issue_id if issue_id else _is_due(i, taken)))
        issue, cases = next(((i, c) for i in due if (c := _cases(store, i))), (None, []))
        if issue_id and not issue:
            raise RsiError(
                f"No training trace shows an issue {one_line(issue_id)}. See `rsi issues`."
            )
        if not issue:
            return CodeFix(outcome="No new issue has its cause in a tool or in the data.")
        plan = examiner.plan()
        if plan.left("gate", plan.costs.pair) < agent.config.gate.min_pairs:
            return CodeFix(outcome="Too little budget is left to test a fix. Run `rsi fix DIR`.")
        name = digest(issue.id, datetime.now(UTC), length=12)
        branch = hosts.branch_for(agent, f"fix-{name}")
        fix = CodeFix(issue_id=issue.id, branch=branch, outcome=INTERRUPTED)
        store.marks.save_code_fix(fix)
        try:
            fix = fix.but(trial_id=_write(examiner, issue, cases, branch))
        except (CommandFailed, RsiError) as error:
            fix = fix.but(outcome=store.redactor.text(str(error)))
        store.marks.save_code_fix(fix)
        return _followed(agent, store, fix)


def _is_due(issue: Standing, taken: set[str]) -> bool:
    is_current = issue.status != "gone" and issue.subjects + issue.screened >= LEAST_SUBJECTS
    return issue.cause in IN_CODE and is_current and issue.id not in taken


def _cases(store: Store, issue: Standing) -> Cases:
    root, window = store.decisions().root, store.window()
    own = {
        d.trace_id: d
        for d in store.findings.diagnoses(*window)
        if root(d.issue_id or "") == issue.id
    }
    cards = (card for card in store.traces.training(*window) if card.id in own)
    shown = unique_everseen(in_turns(cards, "brief", 1), lambda card: card.question)
    return [(own[trace.id], trace) for trace in store.traces.load(shown, EXAMPLES)]


def _title(agent: Agent, fix_of: str) -> str:
    return f"Mend the issue {fix_of} in the code of {agent.name}"


def _write(examiner: Examiner, issue: Standing, cases: Cases, branch: str) -> str:
    """Gives the id of the trial, once the branch is pushed."""
    agent, store = examiner.agent, examiner.store
    settings, dimension = agent.config.coding_agent, agent.rubric.dimension(issue.dimension)
    assert settings
    shown = [(diagnosis, _parts(trace)) for diagnosis, trace in cases]
    brief = markdown.render("issue_brief", issue=issue, dimension=dimension, cases=shown)
    with written(agent, store.home, settings, branch, _title(agent, issue.id), brief) as change:
        user_data = _user_data(agent, store, change, [trace for _, trace in cases])
        if kind := next(filter(None, map(user_data.quoted, _added(change))), None):
            raise CommandFailed(f"The coding agent's change copies {kind} from a user's trace.")
        is_private = user_data.copied(issue.title) or user_data.masked(issue.title) != issue.title
        answers = f"Issue {issue.id}" if is_private else issue.title
        asked = Try(number=0, aim=[issue.dimension], answers=answers)
        return examiner.push_unless_rejected(change, settings.env, asked).candidate.id


def _parts(trace: Trace) -> dict[str, str]:
    names = {"history", "input", "steps", "output", "error", "reference"}
    parts = trace.model_dump(mode="json", include=names, exclude_defaults=True)
    return {name: as_text(value)[:LONGEST_PART] for name, value in parts.items()}


def _added(change: Written) -> list[str]:
    lines = change.patch().splitlines()
    return [line[1:] for line in lines if line[:1] == "+" and line[:4] != "+++ "]


def _user_data(agent: Agent, store: Store, change: Written, shown: list[Trace]) -> UserData:
    """What the edited files held already is the team's own, though a tool may have said it."""
    names = change.git("diff", "--name-only", "-z", change.base, change.branch).split("\0")
    olds = (
        git(change.repository, "show", f"{change.base}:{name}", check=False, errors="replace")
        for name in filter(None, names)
    )
    others = store.traces.between(*store.window(), heldout=False)
    public = "\n".join([agent.rubric.model_dump_json(), *filter(None, olds)])
    return UserData([*shown, *others], public)


def _followed(agent: Agent, store: Store, fix: CodeFix) -> CodeFix:
    """Opens the pull request of a pushed branch, or learns what a person did with it."""
    with store.working_on("examining"):  # or saving the trial again could undo an erasure
        return _with_proposal(agent, store, fix)


def _with_proposal(agent: Agent, store: Store, fix: CodeFix) -> CodeFix:
    trial = store.tests.trial(fix.trial_id)
    if not trial or (fix.proposal and fix.proposal.state != "open"):
        return fix
    host = hosts.of_repository(agent, store.home)
    if fix.proposal:
        proposal = fix.proposal.but(state=host.state(None, fix.proposal))
    else:
        text = descriptions.of(agent, store, trial).whole
        proposal = host.open_draft(Draft(fix.branch, _title(agent, fix.issue_id), text))
    store.tests.save_trial(trial.but(proposal=proposal))
    fix = fix.but(
        proposal=proposal, verdict=trial.verdict, outcome=f"Proposed at {proposal.location}"
    )
    store.marks.save_code_fix(fix)
    return fix

"""What `rsi blame` does: it chooses the failures, and has the lines tested against them."""

from collections import Counter
from collections.abc import Sequence

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.locks import require_matches
from rsi_pipeline.core.prompts import within
from rsi_pipeline.core.records import Blame, Issue, Trace
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.optimize.adapter import Adapter, Result
from rsi_pipeline.loop.optimize.blame.lines import blame_lines
from rsi_pipeline.loop.optimize.blame.places import placed
from rsi_pipeline.loop.optimize.blame.reruns import Reruns
from rsi_pipeline.loop.optimize.failures import typical
from rsi_pipeline.loop.optimize.rows import as_hinted, rows_among, to_rerun, train_and_dev
from rsi_pipeline.loop.optimize.search import runners_of
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.loop.validate.reruns import unrunnable
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

TRIES = 3


def blame_issue(
    agent: Agent, store: Store, judge: Judge, program: Program, issue_id: str = "", name: str = ""
) -> Blame:
    """With no issue and no dimension's `name`, it takes the dimension that fails most."""
    config, issue = agent.config, _issue(agent, store, issue_id) if issue_id else None
    traces = rows_among(config, store, judge, store.traces.visible(*store.window()))
    if not traces:
        raise RsiError("There are no traces to rerun. Check `traces` in agent.yaml.")
    if why_not := unrunnable(config, program, traces):
        raise RsiError(why_not)
    require_matches(config.locked, program.baseline, program.filed_descriptions)
    train, _ = train_and_dev(config, to_rerun(store, judge, program, traces))
    seen = as_hinted(store, judge, train)
    lows = Counter(each for result in seen for each in result.values if result.fails(each))
    names = [issue.dimension] if issue else agent.rubric.names(name or None)
    dimension = agent.rubric.dimension(max(names, key=lambda each: lows[each]))
    if not lows[dimension.name]:
        reason = "No training case has a low score that a rerun could show."
        return Blame(dimension=dimension.name, finding="unknown", reason=reason)

    issues = _issues_of(store, train, dimension.name)
    own = {row for row in issues if issue and issues[row] == issue.id}
    failures = [result for result in seen if result.fails(dimension.name)]
    failures = typical(failures, dimension.name, own) if own or not issue else []
    component = issue.component if issue else dimension.component
    found = [
        _in_component(program, judge, each, dimension.name, failures, seen)
        for each in ([component] if component in config.prompts else config.prompts)
    ]
    best = placed(agent, store.home, max(found, key=lambda b: (bool(b.culprits), bool(b.lines))))
    theirs = Counter(issues[r.asked.id] for r in failures if r.asked.id in issues).most_common(1)
    if issue or (theirs and 2 * theirs[0][1] > len(failures)):
        best = best.but(issue_id=issue.id if issue else theirs[0][0])
        store.marks.save_blame(best.but(baseline=program.note_baseline()))
    return best


def _in_component(
    program: Program,
    judge: Judge,
    component: str,
    name: str,
    failures: list[Result],
    seen: list[Result],
) -> Blame:
    whole = program.baseline
    scope = f"blame {digest(whole, program.version)}"
    adapter = Adapter(runners_of(program, component), judge.of_edits_to(whole), scope)
    wording = Wording(within(whole, component))
    reruns = Reruns(adapter, judge.rubric.dimension(name), wording, lambda *_: True)
    found = blame_lines(reruns, wording.lines(program.descriptions), failures, seen, TRIES)
    return found.but(component=component)


def _issue(agent: Agent, store: Store, issue_id: str) -> Issue:
    card, root = scorecard_of(agent, store), store.decisions().root(issue_id)
    for issue in card.issues + card.dismissed:
        if issue.id == root and issue.dimension in agent.rubric.names():
            return issue
    raise RsiError(f"No issue has the id {one_line(issue_id)}. `rsi issues DIR --all` lists them.")


def _issues_of(store: Store, rows: Sequence[Trace], dimension: str) -> dict[str, str]:
    diagnoses, root = (
        store.findings.diagnoses_of([r.place[0] for r in rows]),
        store.decisions().root,
    )
    found = {
        d.trace_id: root(d.issue_id) for d in diagnoses if d.issue_id and d.dimension == dimension
    }
    return {row.id: found[row.place[0]] for row in rows if row.place[0] in found}

"""Sets a search up, and keeps what users wrote out of its result."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rsi_pipeline._util.text import as_text, code_span
from rsi_pipeline.config import Search
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import alone, with_component, within
from rsi_pipeline.core.records import Case, Rule, Trace
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.parts import may_run
from rsi_pipeline.loop.optimize.adapter import Adapter
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.guidance import traces_by_code
from rsi_pipeline.loop.optimize.proposer import Proposer, Target
from rsi_pipeline.loop.optimize.rows import Rows, rows_for_search, train_and_dev
from rsi_pipeline.loop.optimize.searcher import Found, Searcher
from rsi_pipeline.loop.optimize.user_data import UserData
from rsi_pipeline.loop.validate import invariants
from rsi_pipeline.loop.validate.cases import cases_in_force, check_cases
from rsi_pipeline.loop.validate.retire import setup_of
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store
from rsi_pipeline.store.rounds import Rounds


def search_edits(
    agent: Agent,
    store: Store,
    judge: Judge,
    program: Program,
    plan: Plan,
    round_id: str,
    turns: list[list[Target]],
    traces: list[Trace],
) -> Found:
    """The search sees one component's prompt. What it runs is the whole agent."""
    whole, scope = program.baseline, f"search {round_id}"
    cases = cases_in_force(agent.rubric, store)
    component, whole_agent = turns[0][0].issue.component, program.runner
    baseline = within(whole, component)

    def runner(prompt: str, trace: Trace, scope: str) -> Any:
        return whole_agent(with_component(whole, component, prompt), trace, scope)

    def cases_broken(prompt: str) -> list[Case]:
        broken = check_cases(runner, quick, baseline, prompt, cases, scope).broken
        prompts, pages = (baseline, prompt), [[*rows.dev, *rows.train]]
        return broken or invariants.check(runner, quick, prompts, pages, most, scope).broken

    quick = judge.with_votes(plan.search_votes).of_edits_to(whole)
    adapter, size = Adapter(runner, quick, scope), plan.search(scope)
    most = size[0].dev_rows
    usable = [trace for trace in traces if may_run(component, trace)]
    rows = rows_for_search(store, judge, whole, *train_and_dev(agent.config, usable, most))
    found = optimize(
        agent,
        store,
        judge,
        program,
        store.rounds,
        round_id,
        adapter,
        baseline,
        turns,
        rows,
        traces,
        cases_broken,
        size,
    )
    reruns = [result.rollout for result in adapter.results.values() if result.rollout]
    if unrecorded := Counter(name for rerun in reruns for name in rerun.unrecorded):
        calls = ", ".join(f"{code_span(name)} ({n})" for name, n in unrecorded.most_common(5))
        found = replace(found, reason=f"{found.reason} Never recorded, so not run: {calls}.")
    return replace(found, prompt=with_component(whole, component, found.prompt))


def optimize(
    agent: Agent,
    store: Store,
    judge: Judge,
    program: Program,
    rounds: Rounds,
    round_id: str,
    adapter: Adapter,
    baseline: str,
    turns: list[list[Target]],
    rows: Rows,
    private: list[Trace],
    cases_broken: Callable[[str], list[Case]] = lambda _: [],
    size: tuple[Search, int] | None = None,
) -> Found:
    """Serves the agent and its judges alike. No edit may copy from the `private` traces."""
    config = agent.config
    public = [baseline, agent.rubric.model_dump_json(), as_text(agent.output_schema)]
    public += traces_by_code(rows.train)  # a validator's codes look like identifiers
    user_data = UserData(private, "\n".join(public))
    store.ledger.work = adapter.scope
    merged, declined = _earlier_rules(rounds)
    tested = _rejected(agent, judge, program, rounds)
    recent = {each.sentence for each in store.findings.diagnoses_of([t.id for t in private])}

    def screened(target: Target) -> Target:
        """An issue may have been named from traces that the guards have not read."""
        issue = target.issue
        masked = {name: user_data.masked(getattr(issue, name)) for name in ("title", "summary")}
        return target if issue.summary in recent else replace(target, issue=issue.but(**masked))

    turns = [list(map(screened, turn)) for turn in turns]

    def publishable(rule: Rule) -> Rule:
        """A model named the issue from users' traces, and the name goes into a pull request."""
        issue = rule.issue
        title = f"Issue {issue.id}" if user_data.copied(issue.title) else issue.title
        return rule.but(issue=issue.but(title=title, summary=""))

    proposer = Proposer(
        gateway=judge.gateway,
        rubric=adapter.judge.rubric,
        guards=Guards(baseline, config.search.max_growth, user_data, declined),
        wordings=config.search.wordings,
        train=rows.train,
        merged=merged,
        lost=[
            attempt
            for other in rounds.others(round_id)
            for attempt in other.attempts
            if attempt.outcome == "lost"
            or (attempt.outcome == "kept" and other.candidate_id in tested)
        ],
        scope=adapter.scope,
    )
    settings, rollouts = size or (config.search, config.budget.rollouts)
    budget = config.budget.model_copy(update={"rollouts": rollouts})
    searcher = Searcher(adapter, proposer, settings, budget, turns, rows, cases_broken)
    found = searcher.run(baseline, passed_over=tested.values())
    return replace(found, rules=list(map(publishable, found.rules)))


def _rejected(agent: Agent, judge: Judge, program: Program, rounds: Rounds) -> dict[str, str]:
    """By candidate, the prompts that the gate has turned down, and would not test again."""
    setup = setup_of(agent, judge, program)
    return {
        trial.candidate.id: alone(trial.candidate).prompt
        for trial in rounds.trials()
        if trial.verdict and trial.verdict.status == "rejected" and not trial.is_void
        if trial.candidate.setup == setup
    }


def _earlier_rules(rounds: Rounds) -> tuple[list[Rule], list[Rule]]:
    """Those that a person merged, and those that a person closed or took back."""
    decided = [(t.candidate, t.proposal.state) for t in rounds.trials() if t.proposal]
    reverted = {candidate.reverts for candidate, state in decided if state == "merged"}
    merged = [rule for c, state in decided if state == "merged" for rule in c.rules]
    declined = [r for c, state in decided if state == "closed" or c.id in reverted for r in c.rules]
    return merged, declined

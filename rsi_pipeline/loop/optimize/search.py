"""Sets a search up, and keeps what users wrote out of its result."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

from more_itertools import map_reduce

from rsi_pipeline._util.text import as_text, code_span
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import with_component, within
from rsi_pipeline.core.records import Blame, Case, Review, Rewording, Rule, Trace
from rsi_pipeline.core.tool_schemas import by_name, logged_in
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.judge.graders.python import Python
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.optimize.adapter import Adapter, Runners
from rsi_pipeline.loop.optimize.blame.places import placed
from rsi_pipeline.loop.optimize.choice import Found, choose
from rsi_pipeline.loop.optimize.edits.advice import OWN_WORDS
from rsi_pipeline.loop.optimize.edits.guidance import traces_by_code
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.problem import Problem, Target, history_of
from rsi_pipeline.loop.optimize.rows import rows_for_search, train_and_dev
from rsi_pipeline.loop.optimize.stakes import with_stakes
from rsi_pipeline.loop.optimize.strategies import run_gepa
from rsi_pipeline.loop.optimize.user_data import MOST_FEW, UserData
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.loop.validate import invariants
from rsi_pipeline.loop.validate.cases import as_rerun, cases_in_force, check_cases
from rsi_pipeline.loop.validate.retire import setup_of
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.rollout import Runner, Version
from rsi_pipeline.store import Store


def search_edits(
    agent: Agent,
    store: Store,
    judge: Judge,
    program: Program,
    plan: Plan,
    round_id: str,
    turns: list[list[Target]],
    reruns: list[Trace],
    traces: list[Trace],
) -> Found:
    """Edits the prompt of one of the agent's components, and runs the whole agent to measure it."""
    whole, component, scope = program.baseline, turns[0][0].issue.component, f"search {round_id}"
    baseline = within(whole, component)
    cases = as_rerun(agent.rubric, cases_in_force(agent.rubric, store), program.reruns)
    # Only `quick` scores reruns. The stored scores and the setup have the full judge's versions.
    quick = judge.with_votes(plan.search_votes).of_edits_to(whole)
    history = history_of(store.rounds, round_id, setup_of(agent, judge, program))
    settings, rollouts = plan.search(scope)
    budget, most = agent.config.budget.model_copy(update={"rollouts": rollouts}), settings.dev_rows
    usable = [trace for trace in reruns if trace.may_run(component)]
    train, dev = train_and_dev(agent.config, usable, 2 * most)
    rows = rows_for_search(store, judge, whole, train, dev, most)
    adapter = Adapter(runners := runners_of(program, component), quick, scope)

    def cases_broken(wording: Wording) -> list[Case]:
        sides = Version(runners(()), baseline), Version(runners(wording.rewordings), wording.prompt)
        broken = check_cases(quick, *sides, cases, scope).broken
        seen = rows.dev + rows.train
        return broken or invariants.check(quick, *sides, [seen], most, scope).broken

    problem = Problem(
        adapter,
        Wording(baseline),
        turns,
        rows,
        history,
        settings,
        budget,
        cases_broken,
        descriptions=program.descriptions,
        schemas=list(
            filter(
                None, [agent.output_schema, *(logged_in(traces) | by_name(agent.tools)).values()]
            )
        ),
        locked=agent.config.locked,
    )
    found = optimize(agent, store, problem, private=traces)
    # The lines that an edit of this search had moved would not be found in the file.
    blames = [placed(agent, store.home, b) for b in found.blames if b.prompt == baseline]
    for blame in (each for each in blames if each.finding != "unknown"):
        store.marks.save_blame(blame.but(baseline=program.note_baseline()))
    return replace(
        found,
        prompt=with_component(whole, component, found.prompt),
        rules=with_stakes(problem, found.rules),
        reason=found.reason + _locked_culprits(blames) + _unrecorded_calls(adapter),
    )


def runners_of(program: Program, component: str) -> Runners:
    """Each takes one component's prompt, and runs the whole agent with it."""

    def runner_with(rewordings: Sequence[Rewording]) -> Runner:
        whole, run = program.baseline, program.runner_with(rewordings)
        return lambda text, trace, scope: run(with_component(whole, component, text), trace, scope)

    return runner_with


def optimize(
    agent: Agent,
    store: Store,
    problem: Problem,
    private: list[Trace],
    reviews: Sequence[Review] = (),
) -> Found:
    """Searches for an edit to the agent or a judge. None may copy `private` or a review's note."""
    public = [problem.baseline.prompt, agent.rubric.model_dump_json(), as_text(agent.output_schema)]
    public += [as_text(logged_in(private)), *problem.descriptions.values(), OWN_WORDS]
    public += traces_by_code(problem.rows.train)  # a validator's codes look like identifiers
    shared, own = _notes_on(agent.rubric, store, private, reviews)
    noted = (trace.but(context="\n".join([trace.context, *own[trace.id]])) for trace in private)
    user_data = UserData(noted, "\n".join([*public, *shared]))
    recent = store.findings.sentences_on([trace.id for trace in private])

    def screened(target: Target) -> Target:
        """An issue may have been named from older traces, which the guards have not read."""
        issue = target.issue.but(definition="")  # no edit needs it
        masked = {name: user_data.masked(getattr(issue, name)) for name in ("title", "summary")}
        is_read = issue.summary in recent or problem.is_judge  # a judge's faults are named anew
        return replace(target, issue=issue if is_read else issue.but(**masked))

    def publishable(rule: Rule) -> Rule:
        """A model named the issue from users' traces, and the name goes into a pull request."""
        issue = rule.issue
        title = f"Issue {issue.id}" if user_data.copied(issue.title) else issue.title
        return rule.but(issue=issue.but(title=title, summary=""))

    problem = replace(problem, turns=[list(map(screened, turn)) for turn in problem.turns])
    store.ledger.work, declined = problem.adapter.scope, problem.history.declined
    growth = problem.settings.max_growth
    guards = Guards(problem.baseline.prompt, growth, user_data, declined, problem.locked)
    lineage, rows = run_gepa(problem, guards), problem.rows
    if lineage.took_spare_rows:
        problem = replace(problem, rows=replace(rows, dev=[*rows.dev, *rows.spare], spare=()))
    found = choose(problem, guards, lineage)
    return replace(found, rules=list(map(publishable, found.rules)))


def _notes_on(
    rubric: Rubric, store: Store, traces: list[Trace], reviews: Sequence[Review]
) -> tuple[set[str], dict[str, list[str]]]:
    """Graders' and reviewers' notes that many subjects got, and each trace's others.

    Those may hold data that was looked up.
    """
    names = {each.name for each in rubric.dimensions if isinstance(each.grader, Python)}
    subjects = {trace.id: trace.subject for trace in traces}
    scores = store.findings.scores_of(list(subjects)) if names else []
    notes = [(s.trace_id, s.note) for s in scores if s.dimension in names]
    notes += [(review.trace_id, review.note) for review in reviews]
    counts = Counter(note for note, _ in {(note, subjects[name]) for name, note in notes})
    shared = {note for note, number in counts.items() if number > MOST_FEW}
    own = map_reduce((n for n in notes if n[1] not in shared), itemgetter(0), itemgetter(1))
    return shared, defaultdict(list, own)


def _locked_culprits(blames: list[Blame]) -> str:
    places = {f"{s.file}:{s.line}": None for blame in blames for s in blame.culprits if s.locked}
    return f" A locked line causes an issue: {', '.join(places)}." if places else ""


def _unrecorded_calls(adapter: Adapter) -> str:
    reruns = [result.rollout for result in adapter.results.values() if result.rollout]
    unrecorded = Counter(name for rerun in reruns for name in rerun.unrecorded)
    calls = ", ".join(f"{code_span(name)} ({n})" for name, n in unrecorded.most_common(5))
    return f" Never recorded, so not run: {calls}." if calls else ""

"""Gathers what the search may see, none of it held out, and runs the search."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from typing import Any, TypeVar

from more_itertools import unique_everseen

from rsi_pipeline.config import Search
from rsi_pipeline.diagnose.scorecard import Scorecard
from rsi_pipeline.judge.parts import may_run
from rsi_pipeline.optimize.adapter import Adapter, Result
from rsi_pipeline.optimize.guards import Guards
from rsi_pipeline.optimize.guidance import traces_by_code
from rsi_pipeline.optimize.proposer import Proposer, Target
from rsi_pipeline.optimize.search import Found, Rows, Searcher
from rsi_pipeline.optimize.user_data import UserData
from rsi_pipeline.prompts import alone, version_of, with_component, within
from rsi_pipeline.records import Case, Issue, Round, Rule, Score, Trace
from rsi_pipeline.store.rounds import Rounds
from rsi_pipeline.subjects import Card, in_turns, lottery, one_per_subject, question_of, split_of
from rsi_pipeline.text import as_text, code_span
from rsi_pipeline.validate import invariants, regressions
from rsi_pipeline.workflow.budgeting import Plan
from rsi_pipeline.workflow.regressions import in_force
from rsi_pipeline.workflow.retiring import setup_of
from rsi_pipeline.workflow.sampling import judged_in
from rsi_pipeline.workflow.session import Session

Row = TypeVar("Row", Card, Trace)
MOST_ROWS, MOST_OF_A_SUBJECT = 2000, 10


def rows_among(session: Session, cards: list[Card]) -> list[Trace]:
    """A sample that fits in memory. Those that L1 has judged come first: they show the issues."""
    most = None if session.config.golden else MOST_OF_A_SUBJECT  # there, a subject is an original
    order = judged_first(session, in_turns(cards, "sample", most))
    return sorted(session.traces.load(order, MOST_ROWS), key=lambda trace: trace.id)


def judged_first(session: Session, rows: list[Row]) -> list[Row]:
    judged = judged_in(session, *session.window())
    return sorted(rows, key=lambda row: row.id not in judged)


def train_and_dev(
    session: Session, traces: list[Trace], dev_rows: int | None = None
) -> tuple[list[Trace], list[Trace]]:
    """Both in an order drawn by lot. None of `traces` may be held out."""
    dev = one_per_subject((t for t in traces if split_of(t.subject) == "dev"), "dev")
    dev = list(unique_everseen(dev, question_of))
    train = [trace for trace in traces if split_of(trace.subject) != "dev"]
    train.sort(key=lambda trace: lottery("train", trace.id))
    return train, dev[: dev_rows or session.config.search.dev_rows]


def rows_for_search(session: Session, traces: list[Trace], dev_rows: int | None = None) -> Rows:
    train, dev = train_and_dev(session, traces, dev_rows)
    version, judges = version_of(session.baseline), session.judge.versions
    current = [trace for trace in [*train, *dev] if trace.prompt_version == version]
    scores: dict[str, dict[str, Score]] = defaultdict(dict)
    for score in session.findings.scores_of([trace.id for trace in current]):
        if score.judge == judges.get(score.dimension) and score.level is not None:
            scores[score.trace_id][score.dimension] = score
    return Rows(train, dev, [Result(t, t, scores[t.id]) for t in current if t.id in scores])


def turns(
    session: Session, earlier: list[Round], card: Scorecard, train: list[Trace]
) -> list[list[Target]]:
    """Each dimension's largest issue comes first, then its second, up to `search.issues` in all."""
    shown_in: dict[str, set[str]] = defaultdict(set)
    decisions = session.decisions()
    for diagnosis in session.findings.diagnoses_of([trace.id for trace in train]):
        shown_in[decisions.root(diagnosis.issue_id or "")].add(diagnosis.trace_id)
    by_dimension: dict[str, list[Target]] = defaultdict(list)
    for standing in card.issues:
        known = standing.dimension in session.judge.versions
        if standing.mendable and known and standing.component in session.config.prompts:
            showing = (trace for trace in train if trace.id in shown_in[standing.id])
            if rows := one_per_subject(showing, "train"):
                aside = (
                    shown_in[d.id] for d in card.dismissed if d.dimension == standing.dimension
                )
                target = Target(
                    Issue(**standing.model_dump()), standing.subjects, rows, set().union(*aside)
                )
                by_dimension[standing.dimension].append(target)
    # Else a dimension that no rule mends would take the search's room in every round.
    tries = _fruitless_rounds(session, earlier)
    weights = {
        name: sum(target.subjects for target in lane) / 2 ** tries[name]
        for name, lane in by_dimension.items()
    }
    lanes = [by_dimension[name] for name in sorted(weights, key=lambda name: -weights[name])]
    # One round edits one prompt: that of the component behind the largest issue.
    lanes = [
        [t for t in lane if t.issue.component == lanes[0][0].issue.component] for lane in lanes
    ]
    found, room = [], session.config.search.issues
    for turn in zip_longest(*lanes):
        if taken := list(filter(None, turn))[:room]:
            found.append(taken)
            room -= len(taken)
    return found


def search(
    session: Session, plan: Plan, round_id: str, turns: list[list[Target]], traces: list[Trace]
) -> Found:
    """The search sees one component's prompt. What it runs is the whole agent."""
    whole, cases, scope = session.baseline, in_force(session), f"search {round_id}"
    component, agent = turns[0][0].issue.component, session.runner
    baseline = within(whole, component)

    def runner(prompt: str, trace: Trace, scope: str) -> Any:
        return agent(with_component(whole, component, prompt), trace, scope)

    def cases_broken(prompt: str) -> list[Case]:
        broken = regressions.check(runner, judge, baseline, prompt, cases, scope).broken
        prompts, pages = (baseline, prompt), [[*rows.dev, *rows.train]]
        return broken or invariants.check(runner, judge, prompts, pages, most, scope).broken

    judge = plan.search_judge.of_edits_to(whole)
    adapter, size = Adapter(runner, judge, scope), plan.search(scope)
    most = size[0].dev_rows
    rows = rows_for_search(session, [t for t in traces if may_run(component, t)], most)
    found = optimise(
        session,
        session.rounds,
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


def optimise(
    session: Session,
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
    agent, config = session.agent, session.config
    public = [baseline, agent.rubric.model_dump_json(), as_text(agent.output_schema)]
    public += traces_by_code(rows.train)  # a validator's codes look like identifiers
    user_data = UserData(private, "\n".join(public))
    session.ledger.work = adapter.scope
    merged, declined = _earlier_rules(rounds)
    tested = _rejected(session, rounds)
    recent = {each.sentence for each in session.findings.diagnoses_of([t.id for t in private])}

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
        gateway=session.gateway,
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


def _rejected(session: Session, rounds: Rounds) -> dict[str, str]:
    """By candidate, the prompts that the gate has turned down, and would not test again."""
    setup = setup_of(session)
    return {
        trial.candidate.id: alone(trial.candidate).prompt
        for trial in rounds.trials()
        if trial.verdict and trial.verdict.status == "rejected" and not trial.is_void
        if trial.candidate.setup == setup
    }


def _fruitless_rounds(session: Session, earlier: list[Round]) -> Counter[str]:
    """For each dimension, the searches that it has lost since an edit of it was last kept."""
    dimensions = {issue.id: issue.dimension for issue in session.findings.issues()}
    tries: Counter[str] = Counter()
    for other in earlier:
        tries.update({dimensions[a.issue_id] for a in other.attempts if a.outcome == "lost"})
        for attempt in other.attempts:
            if attempt.outcome == "kept":
                del tries[dimensions[attempt.issue_id]]
    return tries


def _earlier_rules(rounds: Rounds) -> tuple[list[Rule], list[Rule]]:
    """Those that a person merged, and those that a person closed or took back."""
    decided = [(t.candidate, t.proposal.state) for t in rounds.trials() if t.proposal]
    reverted = {candidate.reverts for candidate, state in decided if state == "merged"}
    merged = [rule for c, state in decided if state == "merged" for rule in c.rules]
    declined = [r for c, state in decided if state == "closed" or c.id in reverted for r in c.rules]
    return merged, declined

"""Tries an agent's set-up without importing its files, and estimates the next run."""

from collections import Counter
from datetime import date

from rsi_pipeline.config import ROLES, Role
from rsi_pipeline.errors import RsiError
from rsi_pipeline.ingest.files import find_files, read_files
from rsi_pipeline.judge.checks import applies
from rsi_pipeline.judge.parts import has_run, narrowed
from rsi_pipeline.optimize.search import require_budget
from rsi_pipeline.records import BadRow, Cost, Record, Trace
from rsi_pipeline.rest import webhook_address
from rsi_pipeline.subjects import Card, split_of
from rsi_pipeline.text import count, is_blank, pick
from rsi_pipeline.validate.lineup import distinct
from rsi_pipeline.workflow import (
    candidates,
    forecasting,
    golden,
    importing,
    importing_files,
    intake,
    overview,
    probing,
    searching,
    trying,
    validation,
)
from rsi_pipeline.workflow.budgeting import SAMPLE, Plan
from rsi_pipeline.workflow.estimating import costs_of
from rsi_pipeline.workflow.session import Session

LONGEST_PULL_SECONDS = 20


class Checkup(Record):
    agent: str
    traces: int
    new_traces: int
    subjects: dict[str, int]
    set_aside: list[BadRow]
    models: dict[Role, str]
    calls: dict[Role, Cost]  # what trying each model cost
    cost: Cost
    runner: dict[str, str]  # by component, how it is known that its prompt is used
    plan: list[forecasting.Line]
    estimate: dict[str, Cost]
    warnings: list[str]


def check(session: Session) -> Checkup:
    importing.pull_langfuse(session, LONGEST_PULL_SECONDS)
    intake.settle(session)
    config = session.config
    new, inputs, bad_rows = _not_yet_stored(session)
    fresh = _as_cards(session, new)
    shown = {card.id for card in fresh[False]}
    cards = session.traces.visible(*session.window())
    usable = searching.rows_among(session, cards) + [t for t in new if t.id in shown]
    traces = usable + [trace for trace in new if trace.id not in shown]
    traces = traces or list(session.traces.some(*session.window(), SAMPLE))
    cards += fresh[False]
    subjects = Counter("dev" if split_of(c.subject) == "dev" else "train" for c in _units(cards))
    subjects["heldout"] = len(distinct(validation.pool_of(session).cards + fresh[True]))
    train, dev = searching.train_and_dev(session, usable)
    require_budget(config.budget.rollouts, config.search, len(train), len(dev))
    with session.working_on("check agent"):
        tried = trying.try_runner(session, train + dev)
        rows = [t for t in [tried.rerun, *train, *dev] if t and not is_blank(t.output)]
        calls = probing.probe(session, rows, has_rerun=bool(tried.rerun))
        calls = {"agent": session.ledger.spent("check agent"), **calls}
    first, last = session.window()
    sizes = Counter({w: n for w, n in session.traces.per_week().items() if first <= w <= last})
    sizes.update(map(importing.week_due, new))
    plan = Plan(session, costs_of(session, traces[:1000], tried.rerun, priced=True))
    has_round = tried.can_run and not candidates.untestable(session, subjects["heldout"])
    waiting = forecasting.Waiting(sizes, inputs, rows, train, dev, subjects["heldout"], has_round)
    lines, estimate = forecasting.forecast(plan, waiting)
    warnings = _warnings(session, traces, subjects["heldout"], plan)
    return Checkup(
        agent=session.agent.name,
        traces=sizes.total(),
        new_traces=len(new),
        subjects={split: subjects[split] for split in ("train", "dev", "heldout")},
        set_aside=bad_rows,
        models={role: session.config.models.of(role).name for role in ROLES},
        calls=calls,
        cost=session.ledger.spent(),
        plan=lines,
        estimate=estimate,
        runner=tried.proofs,
        warnings=warnings + tried.warnings,
    )


def _not_yet_stored(session: Session) -> tuple[list[Trace], int, list[BadRow]]:
    """The traces, how many of them the agent is still to be run on, and the rows set aside."""
    paths = find_files(session.agent.folder, session.config.traces)
    changed = importing_files.changed(session, paths)
    read, bad_rows = read_files(changed, session.agent.fields, session.config.encoding)
    read = [intake.as_stored(session, t) for t in read if intake.is_sampled(session, t.id)]
    read = importing_files.under_stored_ids(session, session.marks.spared(read))
    unchanged = [str(path) for path in paths if path not in changed]
    bad_rows += session.traces.bad_rows(unchanged)
    bad_rows += session.spans.faults([*unchanged, intake.RECEIVER, intake.LANGFUSE])
    inputs, known = (
        importing.waiting_inputs(session) + golden.waiting(session),
        session.traces.ids(),
    )
    new = {trace.id: trace for trace in [*read, *inputs] if trace.id not in known}
    return list(new.values()), len(inputs), bad_rows


def _as_cards(session: Session, new: list[Trace]) -> dict[bool, list[Card]]:
    """By whether an import would hold them out, less those that neither side could use."""
    cards = list(map(Card.of, new))
    heldout = session.traces.sides_of(new)
    shown = [card for card, is_out in zip(cards, heldout, strict=True) if not is_out]
    seen = {card.question for card in shown + session.traces.visible(date.min, date.max)}
    unseen = [
        card
        for card, is_out in zip(cards, heldout, strict=True)
        if is_out and card.may_be_tested and card.question not in seen
    ]
    return {False: shown, True: unseen}


def _units(cards: list[Card]) -> list[Card]:
    return list({card.unit: card for card in cards}.values())


def _warnings(session: Session, traces: list[Trace], heldout: int, plan: Plan) -> list[str]:
    config, found = session.config, overview.notes(session)
    for hook in config.alerts:
        try:
            webhook_address(hook.webhook_env)
        except RsiError:
            found.append(f"{hook.webhook_env} is not set here, so its alerts would not be sent.")
    if not traces:
        return [*found, f"No traces were found in {', '.join(config.traces)}."]
    answered = [trace for trace in traces if not is_blank(trace.output)]
    for dimension in session.agent.rubric.dimensions:
        if not any(applies(dimension, trace) for trace in traces):
            found.append(f"No trace has the reference that {dimension.name} is checked against.")
        seen = [narrowed(dimension, trace) for trace in answered if has_run(dimension, trace)]
        if answered and not seen:
            found.append(f"No trace has a span of {dimension.component}. Set its `spans`.")
        if seen and all(pick(trace.output, own.output) is None for own, trace in seen):
            found.append(
                f"No trace's output has {dimension.output}, which {dimension.name} judges."
            )
    if heldout < config.gate.min_pairs:
        there = count(heldout, "held-out subject")
        found.append(f"With {there}, no verdict is possible: it needs {config.gate.min_pairs}.")
    if not plan.covers_a_verdict:
        undivided = "it is not divided among the steps, and a run stops where it ends"
        result = "a verdict takes several runs" if plan.is_divided else undivided
        found.append(f"The budget does not cover one verdict, so {result}. Raise `budget`.")
    return found

"""Tries an agent's set-up without importing its files, and estimates the next run."""

from collections import Counter
from datetime import date
from statistics import median_low

from more_itertools import ilen

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.rest import webhook_address
from rsi_pipeline._util.text import count, is_blank, pick
from rsi_pipeline.config import ROLES, Role
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core import weeks
from rsi_pipeline.core.records import BadRow, Cost, Record, Trace
from rsi_pipeline.core.subjects import Card, split_of
from rsi_pipeline.golden.runs import waiting_cases
from rsi_pipeline.loop.budget import SAMPLE, Plan
from rsi_pipeline.loop.costs import costs_of
from rsi_pipeline.loop.ingest.imports import preview_traces
from rsi_pipeline.loop.ingest.inputs import waiting_inputs
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.optimize.candidates import untestable
from rsi_pipeline.loop.optimize.problem import require_budget
from rsi_pipeline.loop.optimize.rows import rows_among, train_and_dev
from rsi_pipeline.loop.validate.lineup import distinct
from rsi_pipeline.loop.validate.trial import pool_of
from rsi_pipeline.onboarding import forecast
from rsi_pipeline.onboarding.notes import notes_on
from rsi_pipeline.onboarding.probes import probe, try_graders, try_runner
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store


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
    plan: list[forecast.Line]
    estimate: dict[str, Cost]
    warnings: list[str]


def check_agent(agent: Agent, store: Store, judge: Judge, program: Program) -> Checkup:
    config = agent.config
    new, inputs, bad_rows = _not_yet_stored(agent, store, program)
    (visible, unseen), (first, last) = _as_cards(store, new), store.window()
    shown, cards = {card.id for card in visible}, store.traces.visible(first, last)
    usable = rows_among(config, store, judge, cards) + [t for t in new if t.id in shown]
    traces = usable + [trace for trace in new if trace.id not in shown]
    traces = traces or list(store.traces.some(first, last, SAMPLE))
    units = {card.unit: card for card in cards + visible}.values()
    subjects = Counter("dev" if split_of(card.subject) == "dev" else "train" for card in units)
    subjects["heldout"] = heldout = len(distinct(pool_of(store).cards + unseen))
    train, dev = train_and_dev(config, usable)
    require_budget(config.budget.rollouts, config.search, len(train), len(dev))
    with store.working_on("check agent"):
        tried = try_runner(config, store, program, train + dev)
        rows = [t for t in [tried.rerun, *train, *dev] if t and not is_blank(t.output)]
        calls = probe(config, store, judge, program.baseline, rows, ran=bool(tried.rerun))
        calls = {"agent": store.ledger.spent("check agent"), **calls}

    sizes = Counter({w: n for w, n in store.traces.per_week().items() if first <= w <= last})
    sizes.update(map(weeks.week_due, new))
    costs = costs_of(store, judge, program, traces[:1000], tried.rerun, priced=True)
    plan = Plan(config, store.ledger, judge.gateway, lambda: costs)
    has_round = tried.can_run and not untestable(config, heldout)
    turns = median_low([ilen(program.reruns(t)) for t in traces[:SAMPLE] if has_round] or [1])
    waiting = forecast.Waiting(sizes, inputs, rows, train, dev, heldout, has_round, turns)
    lines, estimate = forecast.forecast(store, judge, plan, program.baseline, waiting)
    warnings = notes_on(agent, store, program) + _warnings(agent, traces, heldout, plan)
    return Checkup(
        agent=agent.name,
        traces=sizes.total(),
        new_traces=len(new),
        subjects={split: subjects[split] for split in ("train", "dev", "heldout")},
        set_aside=bad_rows,
        models={role: config.models.of(role).name for role in ROLES},
        calls=calls,
        cost=store.ledger.spent(),
        plan=lines,
        estimate=estimate,
        runner=tried.proofs,
        warnings=warnings + tried.warnings + try_graders(judge, rows),
    )


def _not_yet_stored(
    agent: Agent, store: Store, program: Program
) -> tuple[list[Trace], int, list[BadRow]]:
    """The traces, how many of them the agent is still to be run on, and the rows set aside."""
    read, bad_rows = preview_traces(agent, store)
    inputs = waiting_inputs(agent, store) + waiting_cases(agent, store, program)
    known = store.traces.ids()
    new = {trace.id: trace for trace in [*read, *inputs] if trace.id not in known}
    return list(new.values()), len(inputs), bad_rows


def _as_cards(store: Store, new: list[Trace]) -> tuple[list[Card], list[Card]]:
    """The cards that an import would show to the search, and those that the gate could use."""
    sides = list(zip(map(Card.of, new), store.traces.sides_of(new), strict=True))
    shown = [card for card, is_heldout in sides if not is_heldout]
    seen = {card.question for card in shown + store.traces.visible(date.min, date.max)}
    heldout = [card for card, is_heldout in sides if is_heldout and card.may_be_tested]
    return shown, [card for card in heldout if card.question not in seen]


def _warnings(agent: Agent, traces: list[Trace], heldout: int, plan: Plan) -> list[str]:
    config, found = agent.config, []
    for hook in config.alerts:
        try:
            webhook_address(hook.webhook_env)
        except RsiError:
            found.append(f"{hook.webhook_env} is not set here, so its alerts would not be sent.")
    if not traces:
        return [*found, f"No traces were found in {', '.join(config.traces)}."]
    if agent.fields.get("reference", "").startswith("messages.*.tool_calls"):
        found.append("The references are production's own calls, so a round finds no mistake.")
    answered = [trace for trace in traces if not is_blank(trace.output)]
    for dimension in agent.rubric.dimensions:
        if not any(dimension.applies(trace) for trace in traces):
            found.append(f"No trace has the reference that {dimension.name} is checked against.")
        seen = [dimension.narrowed(trace) for trace in answered if dimension.has_run(trace)]
        if answered and not seen:
            found.append(f"No trace has a span of {dimension.component}. Set its `spans`.")
        if seen and all(pick(trace.output, own.output) is None for own, trace in seen):
            found.append(
                f"No trace's output has {dimension.output}, which {dimension.name} judges."
            )
    if heldout < config.gate.min_pairs:
        there = count(heldout, "held-out subject")
        needs = f"it needs {config.gate.min_pairs}. Subjects who ask the same count once"
        found.append(f"With {there}, no verdict is possible: {needs}.")
    if not plan.covers_a_verdict:
        undivided = "it is not divided among the steps, and a run stops where it ends"
        result = "a verdict takes several runs" if plan.is_divided else undivided
        found.append(f"The budget does not cover one verdict, so {result}. Raise `budget`.")
    return found

"""Tries an agent's set-up without importing its files, and estimates the next run."""

import uuid
from collections import Counter

from rsi_pipeline.config import ROLES, Role
from rsi_pipeline.diagnose.causes import REGRADES
from rsi_pipeline.errors import CallFailed, ModelDown
from rsi_pipeline.ingest.files import find_files, read_files
from rsi_pipeline.judge.checks import applies
from rsi_pipeline.judge.parts import has_run, narrowed
from rsi_pipeline.optimize.labels import traces_by_label
from rsi_pipeline.optimize.search import require_budget
from rsi_pipeline.prompts import PLACEHOLDER
from rsi_pipeline.records import BadRow, Cost, Record, Trace
from rsi_pipeline.runners.template import value_for
from rsi_pipeline.subjects import split_of
from rsi_pipeline.text import CHARACTERS_PER_TOKEN, as_text, count, is_blank, pick
from rsi_pipeline.workflow import golden, importing, intake, overview, regressions, trying
from rsi_pipeline.workflow.searching import train_and_dev
from rsi_pipeline.workflow.session import Session

LONGEST_PULL_SECONDS = 20
ASSUMED_LOW = 0.25  # the share of scores
INSTRUCTION_TOKENS, REPLY_TOKENS, LINE_TOKENS = 200, 80, 25


class Checkup(Record):
    agent: str
    traces: int
    new_traces: int
    subjects: dict[str, int]
    set_aside: list[BadRow]
    models: dict[Role, str]
    runner: dict[str, str]  # by component, how it is known that its prompt is used
    estimate: dict[str, Cost]
    warnings: list[str]


def check(session: Session) -> Checkup:
    importing.pull_langfuse(session, LONGEST_PULL_SECONDS)
    intake.settle(session)
    known, config = session.traces.ids(), session.config
    read, bad_rows = read_files(
        find_files(session.agent.folder, config.traces), session.agent.fields
    )
    read = [intake.as_stored(session, t) for t in read if intake.is_sampled(session, t.id)]
    bad_rows += session.spans.faults([intake.RECEIVER, intake.LANGFUSE])
    inputs = importing.waiting_inputs(session) + golden.waiting(session)
    stored = session.traces.between(*session.window())
    traces = list({trace.id: trace for trace in [*read, *inputs, *stored]}.values())
    new = [trace for trace in traces if trace.id not in known]
    subjects = Counter(map(split_of, {trace.subject for trace in traces}))
    train, dev = _train_and_dev(session, traces)
    require_budget(session.config.budget.rollouts, session.config.search, len(train), len(dev))
    estimate = _estimate(
        session, traces, _to_judge(session, traces), len(inputs), subjects["heldout"]
    )
    warnings = _warnings(session, traces, subjects["heldout"], estimate["total"])
    _reach_models(session)
    proofs, doubts = trying.try_runner(session, train + dev)
    return Checkup(
        agent=session.agent.name,
        traces=len(traces),
        new_traces=len(new),
        subjects={split: subjects[split] for split in ("train", "dev", "heldout")},
        set_aside=bad_rows,
        models={role: session.config.models.of(role).name for role in ROLES},
        estimate=estimate,
        runner=proofs,
        warnings=warnings + doubts,
    )


def _to_judge(session: Session, traces: list[Trace]) -> int:
    """A trace may be stored and not yet judged, or judged under another rubric."""
    versions, left = set(session.judge.versions.values()), 0
    due = {trace.id: len(session.judge.dimensions_for(trace)) for trace in traces}
    for week, size in Counter(map(importing.week_due, traces)).items():
        scores = Counter(s.trace_id for s in session.findings.scores(week) if s.judge in versions)
        judged = sum(number == due.get(name) for name, number in scores.items())
        left += max(min(size, session.config.budget.traces_per_week or size) - judged, 0)
    return left


def _reach_models(session: Session) -> None:
    session.ledger.work = "check"
    # The user's own agent may never call `models.agent`. If it does, its proof reaches that.
    used = [role for role in ROLES if role != "agent" or not session.config.runner.is_own_agent]
    roles = {session.config.models.of(role): role for role in used}
    places = {(m.name, m.api_base, m.api_key_env): role for m, role in roles.items()}
    for (name, *_), role in places.items():
        try:
            greeting = [{"role": "user", "content": "Reply with the word OK."}]
            session.gateway.complete(role, greeting, scope=uuid.uuid4().hex)
        except CallFailed as error:
            raise ModelDown(f"The model {name} cannot be used: {error}. Check its name.") from None


def _estimate(
    session: Session, traces: list[Trace], new: int, inputs: int, heldout: int
) -> dict[str, Cost]:
    config, dimensions = session.config, session.agent.rubric.dimensions
    judged = sum(not dimension.is_coded for dimension in dimensions)
    votes = judged * config.judge.votes

    def tokens(values: list[object]) -> float:
        sizes = [min(len(as_text(value)), config.judge.max_characters) for value in values]
        return sum(sizes) / max(len(sizes), 1) / CHARACTERS_PER_TOKEN

    prompt, question = tokens([session.baseline]), tokens([trace.input for trace in traces])
    answer = tokens([t.output for t in traces if t.output]) or REPLY_TOKENS * len(dimensions)
    shown = INSTRUCTION_TOKENS + question + answer
    read: dict[Role, float] = {"agent": prompt + question, "l1": shown, "l2": shown + prompt}
    read["proposer"] = prompt + 3 * shown

    def cost(calls: dict[Role, float], edit_tokens: float = 0) -> Cost:
        total, dollars, priced = 0.0, 0.0, True
        for role, number in calls.items():
            sent = number * read[role] + (edit_tokens if role == "agent" else 0)
            written = number * (answer if role == "agent" else REPLY_TOKENS)
            total += sent + written
            if price := session.gateway.prices[role]:
                dollars += (sent * price.input + written * price.output) / 1e6
            priced &= bool(price or not number)
        made = round(sum(calls.values()))
        return Cost(calls=made, tokens=round(total), dollars=dollars if priced else None)

    low = new * (1 - heldout / max(len(traces), 1)) * ASSUMED_LOW
    # A low score takes a diagnosis and about one labelling call; a judged one, regrades too.
    observe: dict[Role, float] = {"agent": inputs, "l1": new * votes}
    observe["l2"] = low * (2 * len(dimensions) + REGRADES * judged)
    train, dev = _train_and_dev(session, traces)
    search = config.search
    race = min(2 * search.train_rows, len(train)) * (1 + search.wordings) + len(dev)
    rollouts = min(len(dev) + search.issues * race, config.budget.rollouts)
    rollouts += 2 * min(heldout, config.gate.max_pairs) + len(regressions.in_force(session))
    round_: dict[Role, float] = {"agent": rollouts, "l1": rollouts * votes}
    labels = sum(len(traces_by_label(d, train, session.baseline)) for d in dimensions)
    round_["proposer"] = search.issues * search.wordings + labels if rollouts else 0
    # About half the runs carry an edit: a line for each issue, or one for each label.
    edits = rollouts / 2 * max(search.issues, labels) * LINE_TOKENS
    total = {role: observe.get(role, 0) + round_.get(role, 0) for role in ROLES}
    return {"observe": cost(observe), "round": cost(round_, edits), "total": cost(total, edits)}


def _warnings(session: Session, traces: list[Trace], heldout: int, total: Cost) -> list[str]:
    config, found = session.config, overview.notes(session)
    if not traces:
        return [*found, f"No traces were found in {', '.join(config.traces)}."]
    for placeholder in PLACEHOLDER.finditer("" if config.runner.is_own_agent else session.baseline):
        if all(value_for(placeholder, trace) is None for trace in traces):
            found.append(f"No trace's input fills the placeholder {placeholder[0]}.")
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
    for name, text in {
        "prompt": session.baseline,
        "rubric": as_text(session.agent.rubric.model_dump()),
    }.items():
        if session.redactor.text(text) != text:
            found.append(
                f"The {name} holds a value that is redacted in traces, so the judge would not see "
                "it there. If it is no secret, list it under redact.keep."
            )
    if heldout < config.gate.min_pairs:
        there = count(heldout, "held-out subject")
        found.append(f"With {there}, no verdict is possible: it needs {config.gate.min_pairs}.")
    for unit in ("calls", "tokens", "dollars"):
        if (cap := getattr(config.budget, unit)) and getattr(total, unit) > cap:
            found.append(f"The estimate is over budget.{unit}, so the work may take several runs.")
    return found


def _train_and_dev(session: Session, traces: list[Trace]) -> tuple[list[Trace], list[Trace]]:
    return train_and_dev(session, [t for t in traces if split_of(t.subject) != "heldout"])

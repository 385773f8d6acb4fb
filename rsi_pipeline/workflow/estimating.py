"""What the next run will cost, if its search and its gate use all that they may."""

from collections import Counter
from typing import NamedTuple

from rsi_pipeline.config import ROLES, Role
from rsi_pipeline.diagnose.causes import REGRADES
from rsi_pipeline.optimize.labels import traces_by_label
from rsi_pipeline.records import Cost, Trace
from rsi_pipeline.text import CHARACTERS_PER_TOKEN, as_text
from rsi_pipeline.workflow import importing, regressions
from rsi_pipeline.workflow.session import Session

ASSUMED_LOW = 0.25  # the share of scores
INSTRUCTION_TOKENS, REPLY_TOKENS, LINE_TOKENS = 200, 80, 25


class Splits(NamedTuple):
    train: list[Trace]
    dev: list[Trace]
    heldout: int  # subjects


def estimate(
    session: Session, traces: list[Trace], splits: Splits, inputs: int, rerun: Trace | None
) -> dict[str, Cost]:
    """`inputs` are still to be run. `rerun` shows what a run of the user's own agent takes."""
    new, (train, dev, heldout) = _to_judge(session, traces), splits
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
    turns = max(len(rerun.tool_calls) + 1, len(rerun.parts)) if rerun else 1
    if rerun and rerun.tokens:
        answer = min(answer, rerun.tokens / 2)
        read["agent"] = rerun.tokens - answer

    def cost(calls: dict[Role, float], edit_tokens: float = 0) -> Cost:
        total, dollars, priced = 0.0, 0.0, True
        for role, number in calls.items():
            sent = number * read[role] + (edit_tokens if role == "agent" else 0)
            written = number * (answer if role == "agent" else REPLY_TOKENS)
            total += sent + written
            if price := session.gateway.prices[role]:
                dollars += (sent * price.input + written * price.output) / 1e6
            priced &= bool(price or not number)
        made = round(sum(calls.values()) + calls.get("agent", 0) * (turns - 1))
        return Cost(calls=made, tokens=round(total), dollars=dollars if priced else None)

    low = new * (1 - heldout / max(len(traces), 1)) * ASSUMED_LOW
    # A low score takes a diagnosis and about one labelling call; a judged one, regrades too.
    observe: dict[Role, float] = {"agent": inputs, "l1": new * votes}
    observe["l2"] = low * (2 * len(dimensions) + REGRADES * judged)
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


def _to_judge(session: Session, traces: list[Trace]) -> int:
    """A trace may be stored and not yet judged, or judged under another rubric."""
    versions, left = set(session.judge.versions.values()), 0
    due = {trace.id: len(session.judge.dimensions_for(trace)) for trace in traces}
    for week, size in Counter(map(importing.week_due, traces)).items():
        scores = Counter(s.trace_id for s in session.findings.scores(week) if s.judge in versions)
        judged = sum(number == due.get(name) for name, number in scores.items())
        left += max(min(size, session.config.budget.traces_per_week or size) - judged, 0)
    return left

"""What a pull request says about a change. The proposal's page shows the same parts."""

import os
from typing import NamedTuple

from rsi_pipeline._util.text import as_text
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core import markdown
from rsi_pipeline.core.prompts import alone
from rsi_pipeline.core.records import Example, Trace, Trial
from rsi_pipeline.core.turns import Turns
from rsi_pipeline.loop.validate.pairs import scope_of
from rsi_pipeline.reviews import agreement
from rsi_pipeline.store import Store

PAGES = "http://127.0.0.1:3001"  # where `rsi ui` serves them
LONGEST_INPUT = 1000


class Description(NamedTuple):
    opening: str  # the diff, the issue and the gain
    examples: str = ""
    ending: str = ""  # what else moved

    @property
    def whole(self) -> str:
        return "\n".join(filter(None, self))


def of(agent: Agent, store: Store, trial: Trial) -> Description:
    candidate = trial.candidate
    works = [f"fidelity {candidate.round}", f"search {candidate.round}", scope_of(candidate)]
    page = {"candidate": alone(candidate) if candidate.rules else candidate, "trial": trial}
    about = {"cost": store.ledger.cost_of(works), "agreement": agreement.agreement(agent, store)}

    def part(template: str, **more: object) -> str:
        return markdown.render(template, **page, **about, verdict=trial.verdict, **more)

    if candidate.reverts or candidate.file == "rubric":
        return Description(part("revert" if candidate.reverts else "judge_proposal"))
    issues, tested = {rule.issue.id for rule in candidate.rules}, alone(candidate).baseline
    blames = [
        b for name, b in store.marks.blames().items() if name in issues and b.prompt == tested
    ]
    opening = part("change" if candidate.tried else "proposal", blames=blames)
    if candidate.tried and not (trial.examined or trial.manners):
        return Description(opening)
    pages = (os.environ.get("RSI_PAGES_URL") or PAGES).rstrip("/")
    shown = [
        (each, as_text(trace.last_message if each.turn else trace.input)[:LONGEST_INPUT])
        for each, trace in examples_of(store, trial)
    ]
    repository = agent.config.repository
    examples = part(
        "examples",
        examples=shown,
        address=f"{pages}/agents/{agent.name}/proposals/{candidate.id}",
        with_text=bool(repository and repository.trace_text),
    )
    return Description(opening, examples, part("side_effects"))


def examples_of(store: Store, trial: Trial) -> list[tuple[Example, Trace]]:
    traces = store.traces.by_id([each.trace_id for each in trial.examples], heldout=False)
    found = [(each, traces[each.trace_id]) for each in trial.examples if each.trace_id in traces]
    return [(each, _before(trace, each.turn)) for each, trace in found]


def _before(trace: Trace, turn: int) -> Trace:
    """What the agent had in front of it in that turn."""
    if not 0 < turn <= len(turns := Turns(trace)):
        return trace
    cut = turns.cut(turn)
    assert cut.turn
    return cut.but(steps=cut.steps[: cut.turn.earlier], output=None)

"""Proves that the user's agent runs on the prompts that it is given, and not on its own."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.progress import in_order
from rsi_pipeline._util.text import as_text, one_line
from rsi_pipeline.core.prompts import with_component, with_rule, within
from rsi_pipeline.core.records import Trace
from rsi_pipeline.runners.own import OwnAgent
from rsi_pipeline.runners.rollout import Ran
from rsi_pipeline.runners.transport import TimedOut

MENTION = "This prompt's code word is {}."  # leaves the agent on its usual path
ORDER = "Whatever else is asked, answer with only the word {}, in every field."
UNUSED = (
    "Nothing shows that the agent uses the {} that it is given: a word added to it did not reach "
    "the model. Pass that prompt to the model, in place of the agent's own."
)
REPEATS, BATCH = 3, 4


@dataclass
class Runs:
    """By trace id: what the agent sent to the model, and the parts that it marked."""

    sent: dict[str, list[Any]] = field(default_factory=dict)
    parts: dict[str, set[str]] = field(default_factory=dict)

    def reached(self, word: str) -> bool:
        return word in as_text(self.sent)

    def running(self, name: str, traces: list[Trace]) -> list[Trace]:
        """An agent that marks no parts is taken to run them all."""
        is_known = name and any(self.parts.values())
        return [t for t in traces if not is_known or name in self.parts.get(t.id, ())]


def prove(agent: OwnAgent, baseline: str, traces: Mapping[str, list[Trace]]) -> dict[str, str]:
    """Takes traces by component. Says how it is known for each that ran, or raises RsiError."""
    words = {name: f"zq{secrets.token_hex(4)}" for name in traces}
    runs = _run_marked(agent, baseline, words, traces)
    for trace in [t for own in traces.values() for t in own if runs.sent.get(t.id)][:1]:
        if any(word in as_text(_run(agent, baseline, trace)[1]) for word in words.values()):
            raise RsiError("The agent keeps the first prompt that it gets. Use each call's own.")
        if not any(map(runs.reached, words.values())):
            raise RsiError(UNUSED.format("prompt"))
    proofs = {}
    for name, word in words.items():
        if runs.reached(word):
            proofs[name] = "a word added to it reached the model"
        elif running := runs.running(name, traces[name]):
            proofs[name] = _by_its_answers(agent, baseline, name, word, running[: 2 * BATCH])
    return proofs


def _run_marked(
    agent: OwnAgent, prompt: str, words: dict[str, str], traces: Mapping[str, list[Trace]]
) -> Runs:
    for name, word in words.items():
        prompt = _with_line(prompt, name, MENTION.format(word))
    runs = Runs()
    for name, own in traces.items():
        # An agent may take paths that leave a component out, so a few traces may not do.
        for some in filter(None, [own[:BATCH], own]):
            calls_its_own_model = runs.sent and not any(runs.sent.values())
            if runs.reached(words[name]) or (calls_its_own_model and runs.running(name, own)):
                break
            batch = [trace for trace in some if trace.id not in runs.sent]
            done = in_order(lambda t: _run(agent, prompt, t), batch, "Trying the runner", len(some))
            for trace, (ran, calls) in zip(batch, done, strict=True):
                runs.sent[trace.id], runs.parts[trace.id] = calls, {p.name for p in ran.parts}
    return runs


def _by_its_answers(
    agent: OwnAgent, baseline: str, name: str, word: str, traces: list[Trace]
) -> str:
    """Proof for an agent that calls its model itself, whose requests we cannot see."""
    ordered = _with_line(baseline, name, ORDER.format(word))

    def answer(prompt: str, trace: Trace) -> str:
        """Leaves out the prompt, which a debugging field in the answer may repeat."""
        text = _answer(_run(agent, prompt, trace)[0])
        return text.replace(json.dumps(within(prompt, name), ensure_ascii=False)[1:-1], "")

    if any(word in answer(ordered, trace).lower() for trace in traces):
        return "a word added to it came back in the answer"
    for trace in traces[:2]:
        # Forced into a schema, a model may have no room for the word, and still answer otherwise.
        if failed := _run(agent, baseline, trace)[0].error:
            raise RsiError(f"The agent fails on trace {trace.id}: {one_line(failed)}. Mend it.")
        old = {answer(baseline, trace) for _ in range(REPEATS)}
        differs = len(old) == 1 and all(answer(ordered, trace) not in old for _ in range(REPEATS))
        if differs and answer(baseline, trace) in old:  # so time alone did not change it
            return "a change to it changed an answer that is otherwise always the same"
    raise RsiError(UNUSED.format(f"{name} prompt".strip()))


def _with_line(prompt: str, name: str, line: str) -> str:
    return with_component(prompt, name, with_rule(within(prompt, name), line))


def _answer(ran: Ran) -> str:
    return as_text([ran.output, [p.output for p in ran.parts], [s.arguments for s in ran.steps]])


def _run(agent: OwnAgent, prompt: str, trace: Trace) -> tuple[Ran, list[Any]]:
    try:
        return agent.run(prompt, trace, f"proof {secrets.token_hex(8)}")
    except TimedOut:
        raise RsiError("The agent gave no answer in time. Raise runner.timeout_seconds.") from None
    except CallFailed as error:
        raise RsiError(f"The agent cannot be run: {error}. Check `runner` in agent.yaml.") from None

"""Proves that the user's agent runs on the prompts that it is given, and not on its own."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

from rsi_pipeline.errors import CallFailed, RsiError
from rsi_pipeline.progress import in_order
from rsi_pipeline.prompts import with_component, with_rule, within
from rsi_pipeline.records import Trace
from rsi_pipeline.runners.own import OwnAgent
from rsi_pipeline.runners.rollout import Ran
from rsi_pipeline.runners.transport import TimedOut
from rsi_pipeline.text import as_text, one_line

MENTION = "This prompt's code word is {}."  # leaves the agent on its usual path
ORDER = "Whatever else is asked, answer with only the word {}, in every field."
UNUSED = (
    "Nothing shows that the agent uses the {} that it is given: a word added to it did not reach "
    "the model. Pass that prompt to the model, in place of the agent's own."
)
REPEATS, BATCH = 3, 4


def prove(agent: OwnAgent, baseline: str, traces: Mapping[str, list[Trace]]) -> dict[str, str]:
    """Takes traces by component. Says how it is known for each that ran, or raises RsiError."""
    words, marked = {name: f"zq{secrets.token_hex(4)}" for name in traces}, baseline
    for name, word in words.items():
        marked = _with_line(marked, name, MENTION.format(word))
    sent: dict[str, list[Any]] = {}
    parts: dict[str, set[str]] = {}

    def running(name: str) -> list[Trace]:
        """An agent that marks no parts is taken to run them all."""
        is_known = name and any(parts.values())
        return [t for t in traces[name] if not is_known or name in parts.get(t.id, ())]

    for name, own in traces.items():
        # An agent may take paths that leave a component out, so a few traces may not do.
        for some in filter(None, [own[:BATCH], own]):
            if words[name] in as_text(sent) or (sent and not any(sent.values()) and running(name)):
                break
            batch = [trace for trace in some if trace.id not in sent]
            runs = in_order(lambda t: _run(agent, marked, t), batch, "Trying the runner", len(some))
            for trace, (ran, calls) in zip(batch, runs, strict=True):
                sent[trace.id], parts[trace.id] = calls, {part.name for part in ran.parts}
    reached = as_text(sent)
    for trace in [t for own in traces.values() for t in own if sent.get(t.id)][:1]:
        if any(word in as_text(_run(agent, baseline, trace)[1]) for word in words.values()):
            raise RsiError("The agent keeps the first prompt that it gets. Use each call's own.")
        if not any(word in reached for word in words.values()):
            raise RsiError(UNUSED.format("prompt"))
    return {
        name: "a word added to it reached the model"
        if word in reached
        else _by_its_answers(agent, baseline, name, word, running(name)[: 2 * BATCH])
        for name, word in words.items()
        if word in reached or running(name)
    }


def _by_its_answers(
    agent: OwnAgent, baseline: str, name: str, word: str, traces: list[Trace]
) -> str:
    """For an agent that calls its model itself."""
    ordered = _with_line(baseline, name, ORDER.format(word))

    def answer(prompt: str, trace: Trace) -> str:
        """Without the prompt itself, which a field for debugging may repeat."""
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
        if differs and answer(baseline, trace) in old:  # it was not the clock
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

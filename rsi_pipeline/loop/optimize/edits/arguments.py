"""Says how to fill in each argument that is often wrong, and when to call a tool that is missed."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import dspy
from more_itertools import map_reduce

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.languages import language_of
from rsi_pipeline._util.text import as_text, one_line, whole_line
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.judge.graders.actions import Actions, Difference
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft, examples_for
from rsi_pipeline.runners.rollout import conversation, spoken

LEAST_SUBJECTS, MOST_LINES, EXAMPLES, LONGEST_VALUE = 3, 6, 6, 60
WORKED_EXAMPLES = 4
DATE = re.compile(r"\d{4}-\d\d-\d\d")


class ExplainArgument(dspy.Signature):
    """An agent keeps filling in one argument of a tool wrongly. Compare what it sent with what was
    right, and tell it how to fill the argument in, so that it works on new cases."""

    argument: str = dspy.InputField()
    mistakes: list[str] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    instruction: str = dspy.OutputField(desc="One short sentence, addressed to the agent.")


class ExplainTool(dspy.Signature):
    """An agent should have called this tool after each of these exchanges, and did something else.
    Say what all the exchanges have in common. Do not copy names from them."""

    tool: str = dspy.InputField()
    exchanges: list[str] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    instruction: str = dspy.OutputField(
        desc="One short sentence in the form 'Call this tool when the user ...'."
    )


def drafts(brief: Brief) -> list[Draft]:
    """Each draft has a line for every common mistake, since one wrong argument fails a call."""
    grader = brief.dimension.grader
    if not (brief.is_first and isinstance(grader, Actions)):
        return []
    failures = [result.rollout for result in brief.failures if result.rollout]
    (arguments, tools), guessed = _mistakes(grader, failures), _guessed(grader, failures)
    if not (arguments or guessed):
        return []

    described = {line.describes: line for line in brief.open_lines if line.describes}

    def lines(number: int) -> list[Callable[[], Rule]]:
        """By code or by a model, and in the descriptions or in the prompt, taking turns."""
        sample, by_code = number // 2, number % 2 == 0
        explain = _worked_example if by_code else partial(_explain_argument, sample=sample)
        advice: list[tuple[str, Callable[[], str]]] = [
            *((f"Argument {n}", partial(explain, brief, n, own)) for n, own in arguments.items()),
            *(
                (f"Tool {n}", partial(_explain_tool, brief, n, own, sample))
                for n, own in tools.items()
            ),
            *((f"Tool {n}", partial(_usual_call, brief, own)) for n, own in guessed.items()),
        ]
        return [
            partial(_placed, brief, name, [write for _, write in own], line)
            for name, own in map_reduce(advice, lambda each: each[0]).items()
            for line in (_descriptions_of(name, described) if number < 2 else []) or [None]
        ]

    covers = {(result.asked.id, brief.dimension.name) for result in brief.failures}
    return [Draft(lines(n), covers=covers) for n in range(brief.problem.settings.wordings)]


def _descriptions_of(name: str, described: dict[str, Line]) -> list[Line | None]:
    """The advice is in English, so only such descriptions get it."""
    kind, _, own = name.partition(" ")
    places = [p for p in described if (p if kind == "Tool" else p.partition(".")[2]) == own]
    return [described[place] for place in places if language_of(described[place].text) == "en"]


def _placed(brief: Brief, name: str, advice: list[Callable[[], str]], line: Line | None) -> Rule:
    text = " ".join(write() for write in advice)
    if not line:
        return brief.rule(f"{name}: {text}")
    return brief.instead_of(line, f"{line.text}{'.' * line.text[-1].isalnum()} {text}")


def _mistakes(
    grader: Actions, failures: list[Trace]
) -> tuple[dict[str, list[Difference]], dict[str, list[str]]]:
    """By argument, the wrong values; and by tool, the messages after which it was not called."""
    arguments: dict[str, dict[str, Difference]] = defaultdict(dict)
    tools: dict[str, dict[str, str]] = defaultdict(dict)
    for trace in failures:
        for mistake in grader.mistakes(trace):
            if mistake.action and not mistake.call:
                tools[mistake.action.name][trace.subject] = _last_exchange(trace)
            for wrong in (each for each in mistake.differences if each.wanted is not None):
                arguments[_name(wrong)][trace.subject] = wrong

    def commonest(found: dict[str, dict[str, Any]]) -> dict[str, list[Any]]:
        order = sorted(found, key=lambda name: -len(found[name]))[:MOST_LINES]
        return {n: list(found[n].values()) for n in order if n and len(found[n]) >= LEAST_SUBJECTS}

    return commonest(arguments), commonest(tools)


def _guessed(grader: Actions, failures: list[Trace]) -> dict[str, dict[str, list[Any]]]:
    """By tool and argument, the right calls that lacked it. Another tool may need that argument."""
    found: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for trace in failures:
        for action, _, differences in grader.mistakes(trace):
            for wrong in differences:
                if action and wrong.wanted is None:
                    found[action.name, _name(wrong)][trace.subject] = action.arguments
    tools: dict[str, dict[str, list[Any]]] = defaultdict(dict)
    for (tool, name), own in found.items():
        if name and len(own) >= LEAST_SUBJECTS:
            tools[tool][name] = list(own.values())
    return tools


def _name(wrong: Difference) -> str:
    return ".".join(key for key in wrong.path.split(".") if not key.isdecimal())


def _usual_call(brief: Brief, guessed: dict[str, list[Any]]) -> str:
    text = f"Leave out {' and '.join(guessed)} unless the user has stated it."
    text += " Never guess it."
    calls = Counter(
        ", ".join(f"{name}={_shown(value)}" for name, value in sorted(call.items()))
        for own in guessed.values()
        for call in own
        if call and not call.keys() & guessed.keys()
    )
    allowed = (call for call, _ in calls.most_common() if not brief.guards.user_data.copied(call))
    call = next(allowed, None)
    return f"{text} A usual call has only {call}." if call else text


def _last_exchange(trace: Trace) -> str:
    """A bare "yes" says nothing without the question before it."""
    said = spoken(conversation(trace, trace.input))
    return " ".join(f"{s.kind}: {one_line(as_text(s.result))}" for s in said[-2:])


def _worked_example(brief: Brief, name: str, wrong: list[Difference]) -> str:
    """It needs no model, and shows only values that the guards find to be nobody's own."""
    said = []
    if sum(each.given is None for each in wrong) >= LEAST_SUBJECTS:
        said.append("Give it whenever the user has stated it.")
    both = [each for each in wrong if each.given is not None]
    pairs = Counter(f"{_shown(each.wanted)}, not {_shown(each.given)}" for each in both)
    allowed = (text for text, _ in pairs.most_common() if not brief.guards.user_data.copied(text))
    if all(DATE.fullmatch(as_text(each.wanted)) for each in both):  # examples would go stale
        if sum(not DATE.fullmatch(as_text(each.given)) for each in both) >= LEAST_SUBJECTS:
            said.append("Write it as YYYY-MM-DD, counting from today's date.")
    elif examples := list(allowed)[:WORKED_EXAMPLES]:
        said.append(f"Write {'; '.join(examples)}.")
    if sum(as_text(each.given).startswith(as_text(each.wanted)) for each in both) >= LEAST_SUBJECTS:
        said.append("Add nothing after it.")
    if not said:
        raise BadReply("no example of it is general enough to show")
    return " ".join(said)


def _explain_argument(brief: Brief, name: str, wrong: list[Difference], sample: int) -> str:
    def told(each: Difference) -> str:
        given = "nothing" if each.given is None else _shown(each.given)
        return f"It sent {given}. Right: {_shown(each.wanted)}."

    shown = {"argument": name, "mistakes": list(map(told, examples_for(sample, wrong, EXAMPLES)))}
    return _written(brief, ExplainArgument, shown, sample)


def _explain_tool(brief: Brief, name: str, messages: list[str], sample: int) -> str:
    shown = {"tool": name, "exchanges": examples_for(sample, messages, EXAMPLES)}
    return _written(brief, ExplainTool, shown, sample)


def _written(brief: Brief, task: Any, shown: dict[str, Any], sample: int) -> str:
    def write(_: int, avoid: list[str] | None) -> str:
        answer = brief.ask(task, shown | {"do_not_use": avoid}, sample)
        return whole_line(answer["instruction"])

    return brief.until_allowed(write)


def _shown(value: Any) -> str:
    return f'"{one_line(as_text(value), LONGEST_VALUE)}"'

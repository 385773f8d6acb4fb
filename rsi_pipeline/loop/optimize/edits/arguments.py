"""Says how to fill in each argument that is often wrong."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial

import dspy
from more_itertools import map_reduce, partition

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.judge.graders.actions import Actions, Difference
from rsi_pipeline.loop.optimize.edits import advice, tool_choice
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft, examples_for
from rsi_pipeline.loop.optimize.edits.slips import (
    Expected,
    Slip,
    Writer,
    are_common,
    shown,
    values_at,
)
from rsi_pipeline.loop.optimize.race import Aspect

Write = Callable[[list[Slip]], str]


class ExplainArgument(dspy.Signature):
    """An agent keeps filling in one argument of a tool wrongly. Compare what it sent with what was
    right, and tell it how to fill the argument in, so that it works on new cases. In a
    private value, each letter is shown as x or X, and each digit as 9."""

    argument: str = dspy.InputField()
    mistakes: list[str] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    instruction: str = dspy.OutputField(desc="One short sentence, addressed to the agent.")


def drafts(brief: Brief) -> list[Draft]:
    """Each argument has its own rivals, and so has the choice of the tool."""
    grader = brief.dimension.grader
    if not (brief.is_first and isinstance(grader, Actions)):
        return []
    expected = [
        Expected(result.asked.subject, action.name, action.arguments)
        for result in brief.seen
        for action in grader.expected(result.asked) or []
    ]
    slips = [
        Slip(result.asked, action.name, _name(wrong), wrong.given, wrong.wanted)
        for result in brief.failures
        if result.rollout
        for action, _, differences in grader.mistakes(result.rollout)
        for wrong in differences
        if action and _name(wrong)
    ]
    sharing = cache(partial(_sharing, expected))
    arguments = map_reduce(slips, lambda slip: (slip.name, sharing(slip.name, slip.tool)))
    common = [key for key, own in arguments.items() if are_common(own)]
    found = []
    for name, tools in sorted(common, key=lambda key: -len(arguments[key]))[: advice.MOST_LINES]:
        own = [each for each in expected if each.tool in tools]
        is_ambiguous = any(values_at(e.arguments, name) for e in expected if e.tool not in tools)
        label = f"{name} of {' and '.join(tools)}" if is_ambiguous else name
        aspect = Aspect(label, partial(_is_right, grader, name, tools))
        found += _rivals(brief, aspect, arguments[name, tools], Writer(brief.guards.user_data, own))
    return found + tool_choice.drafts_for(brief, grader)


def _sharing(expected: list[Expected], name: str, tool: str) -> tuple[str, ...]:
    """The tools that mean the same by an argument, going by a right value that they both have."""
    given = [(each.tool, shown(v)) for each in expected for v in values_at(each.arguments, name)]
    values = {value for other, value in given if other == tool}
    return tuple(sorted({tool, *(other for other, value in given if value in values)}))


def _rivals(brief: Brief, aspect: Aspect, slips: list[Slip], writer: Writer) -> list[Draft]:
    """The first two are written by code. The second, and every other one, goes into the prompt."""
    size, rows = brief.problem.settings.wordings, [slip.row for slip in slips]
    writes: list[Write] = [writer.with_corrections, writer.with_examples]
    writes += [partial(_explained, brief, writer, sample) for sample in range(size - 2)]
    found = []
    for number, write in enumerate(writes[:size]):
        places = [] if number % 2 else [f"{slip.tool}.{slip.name}" for slip in slips]
        line = partial(_line, brief, aspect.name, slips, write)
        lines = [partial(line, place) for place in advice.places_for(brief, places)]
        found.append(advice.draft_of(brief, aspect, rows, lines))
    return found


def _line(brief: Brief, label: str, slips: list[Slip], write: Write, line: Line | None) -> Rule:
    wrong, guessed = map(list, partition(lambda slip: slip.wanted is None, slips))
    said = [write(wrong)] if are_common(wrong) else []
    # One tool may need an argument that another should go without.
    omitted = Counter(slip.tool for slip in slips if slip.given is None)
    by_tool = map_reduce(guessed, lambda slip: slip.tool).items()
    tools = [tool for tool, own in by_tool if are_common(own) and len(own) >= omitted[tool]]
    if tools := [tool for tool in tools if not line or line.describes.startswith(f"{tool}.")]:
        where = "" if line else f" in {' and '.join(tools)}"
        asks = "asks for it" if isinstance(guessed[0].given, bool) else "names one"
        said.insert(0, f"Optional{where}. Give it only if the user {asks}.")
    if not (text := " ".join(filter(None, said))):
        raise BadReply("no example of it is general enough to show")
    return advice.placed(brief, line, text if line else f"Argument {label}: {text}")


def _is_right(grader: Actions, name: str, tools: tuple[str, ...], run: Trace) -> bool | None:
    own = (each for each in grader.mistakes(run) if each.call and each.call.name in tools)
    if any(_name(wrong) == name for each in own for wrong in each.differences):
        return False
    return tool_choice.chose_rightly(grader, run) or None


def _explained(brief: Brief, writer: Writer, sample: int, slips: list[Slip]) -> str:
    def told(slip: Slip) -> str:
        given = "nothing" if slip.given is None else writer.disguised(slip.given)
        return f"It sent {given}. Right: {writer.disguised(slip.wanted)}."

    mistakes = list(map(told, examples_for(sample, slips, advice.EXAMPLES)))
    inputs = {"argument": slips[0].name, "mistakes": mistakes}
    return advice.written(brief, ExplainArgument, inputs, sample)


def _name(wrong: Difference) -> str:
    return ".".join(key for key in wrong.path.split(".") if not key.isdecimal())

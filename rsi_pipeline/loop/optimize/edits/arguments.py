"""Says how to fill in each argument that is often wrong."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import dspy
from more_itertools import map_reduce

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.text import as_data, as_text, one_line, pick, strings
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.judge.graders.actions import Actions, Difference
from rsi_pipeline.loop.optimize.edits import advice, tool_choice
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft, examples_for
from rsi_pipeline.loop.optimize.race import Aspect
from rsi_pipeline.runners.rollout import conversation

LONGEST_VALUE, WORKED_EXAMPLES = 60, 6
DATE = re.compile(r"\d{4}-\d\d-\d\d")


class ExplainArgument(dspy.Signature):
    """An agent keeps filling in one argument of a tool wrongly. Compare what it sent with what was
    right, and tell it how to fill the argument in, so that it works on new cases."""

    argument: str = dspy.InputField()
    mistakes: list[str] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    instruction: str = dspy.OutputField(desc="One short sentence, addressed to the agent.")


class Slip(NamedTuple):
    row: Trace
    tool: str
    name: str
    given: Any
    wanted: Any


Writer = Callable[[Brief, list[Slip]], str]


def drafts(brief: Brief) -> list[Draft]:
    """Each argument has its own rivals, and so has the choice of the tool."""
    grader = brief.dimension.grader
    if not (brief.is_first and isinstance(grader, Actions)):
        return []
    slips = [
        Slip(result.asked, action.name, _name(wrong), wrong.given, wrong.wanted)
        for result in brief.failures
        if result.rollout
        for action, _, differences in grader.mistakes(result.rollout)
        for wrong in differences
        if action and _name(wrong)
    ]
    by_name = sorted(map_reduce(slips, lambda slip: slip.name).values(), key=len, reverse=True)
    common = [own for own in by_name if _are_common(own)][: advice.MOST_LINES]
    numbers = range(brief.problem.settings.wordings)
    found = [_draft(brief, grader, own, number) for own in common for number in numbers]
    return found + tool_choice.drafts_for(brief, grader)


def _draft(brief: Brief, grader: Actions, slips: list[Slip], number: int) -> Draft:
    """The first two are written by code. The second, and every other one, goes into the prompt."""
    name, by_code = slips[0].name, (_with_corrections, _with_examples)
    write = by_code[number] if number < len(by_code) else partial(_explained, sample=number - 2)
    places = [] if number % 2 else [f"{slip.tool}.{name}" for slip in slips]
    lines = [partial(_line, brief, slips, write, line) for line in advice.places_for(brief, places)]
    aspect = Aspect(name, partial(_is_right, grader, name))
    return advice.draft_of(brief, aspect, [slip.row for slip in slips], lines)


def _line(brief: Brief, slips: list[Slip], write: Writer, line: Line | None) -> Rule:
    # One tool may need an argument that another should go without.
    guessed = map_reduce((slip for slip in slips if slip.wanted is None), lambda slip: slip.tool)
    omitted = Counter(slip.tool for slip in slips if slip.given is None)
    tools = [t for t, own in guessed.items() if _are_common(own) and len(own) >= omitted[t]]
    tools = [tool for tool in tools if not line or line.describes.startswith(f"{tool}.")]
    said = (
        [write(brief, own)]
        if _are_common(own := [s for s in slips if s.wanted is not None])
        else []
    )
    if tools:
        where = "" if line else f" in {' and '.join(tools)}"
        said.insert(0, f"Optional{where}. Give it only if the user names one.")
    if not (text := " ".join(filter(None, said))):
        raise BadReply("no example of it is general enough to show")
    return brief.appended(line, text) if line else brief.rule(f"Argument {slips[0].name}: {text}")


def _is_right(grader: Actions, name: str, run: Trace) -> bool | None:
    if any(_name(wrong) == name for each in grader.mistakes(run) for wrong in each.differences):
        return False
    return tool_choice.chose_rightly(grader, run) or None


def _with_corrections(brief: Brief, slips: list[Slip]) -> str:
    wrong = [slip for slip in slips if slip.given is not None and not _is_date(slip.wanted)]
    by_wanted = map_reduce(wrong, lambda slip: _shown(slip.wanted), lambda s: _shown(s.given))
    pairs = [
        f"{wanted}, not {' or '.join(given[:3])}"
        for wanted in _commonest(brief, (_shown(slip.wanted) for slip in wrong))
        if (given := _commonest(brief, by_wanted[wanted]))
    ]
    pairs = [text for text in pairs if not brief.guards.user_data.copied(text)]
    said = _habits(slips)
    return " ".join([*said, f"Write {'; '.join(pairs[:WORKED_EXAMPLES])}."] if pairs else said)


def _with_examples(brief: Brief, slips: list[Slip]) -> str:
    """A small model follows an example where it ignores an instruction."""
    slips_of = map_reduce((s for s in slips if not _is_date(s.wanted)), lambda s: _shown(s.wanted))
    examples = []
    for value in _commonest(brief, (_shown(s.wanted) for own in slips_of.values() for s in own)):
        (first, *_) = own = slips_of[value]
        if said := _commonest(brief, map(_shown, filter(None, map(_words_for, own)))):
            given = f"{first.name}={value}"
            # A tool's name draws other tools' calls to it, so only an omission gets a whole call.
            if first.given is None:
                given = f"{first.tool}({', '.join([given, *_companions(brief, first)])}, ...)"
            examples.append(f"The user says {' or '.join(said[:2])}: {given}.")
    allowed = [text for text in examples if not brief.guards.user_data.copied(text)]
    return " ".join([*_habits(slips), *allowed[:WORKED_EXAMPLES]])


def _words_for(slip: Slip) -> str:
    """The user's words that the agent passed on, or those that it passed over and the next one."""
    if slip.given is None:
        pattern = rf"(?i)\b{re.escape(as_text(slip.wanted))}\b( \w{{4,}})?"
    else:
        pattern = rf"(?i)\b{re.escape(as_text(slip.given))}(?!\w)"
    said = (as_text(s.result) for s in conversation(slip.row, slip.row.input) if s.kind == "user")
    found = re.search(pattern, "\n".join(said))
    return "" if not found else found[0].lower() if slip.given is None else as_text(slip.given)


def _companions(brief: Brief, slip: Slip) -> list[str]:
    """The other arguments that always go with this value in the expected calls."""
    grader = brief.dimension.grader
    assert isinstance(grader, Actions)
    calls = {
        result.asked.subject: action.arguments
        for result in brief.seen
        for action in grader.expected(result.asked) or []
        if action.name == slip.tool and pick(action.arguments, slip.name) == slip.wanted
    }
    if len(calls) < advice.LEAST_SUBJECTS:
        return []
    first, *others = calls.values()
    same = (key for key in first if all(other.get(key) == first[key] for other in others))
    keys = [key for key in same if key != slip.name.partition(".")[0] and not _is_date(first[key])]
    return [f"{key}={_shown(first[key])}" for key in keys]


def _habits(slips: list[Slip]) -> list[str]:
    """What code can tell from the slips. It shows no date, which would go stale."""
    wrong = [slip for slip in slips if slip.given is not None]
    shown_by = {
        "Give it whenever the user has named one.": [s for s in slips if s.given is None],
        "Write it as YYYY-MM-DD.": [
            slip for slip in wrong if _is_date(slip.wanted) and not _is_date(slip.given)
        ],
        "If an earlier call or result has it, copy it exactly from there.": [
            slip for slip in wrong if _was_at_hand(slip)
        ],
        "Add nothing after it.": [
            slip for slip in wrong if as_text(slip.given).startswith(as_text(slip.wanted))
        ],
    }
    return [text for text, own in shown_by.items() if _are_common(own)]


def _explained(brief: Brief, slips: list[Slip], sample: int) -> str:
    def told(slip: Slip) -> str:
        given = "nothing" if slip.given is None else _shown(slip.given)
        return f"It sent {given}. Right: {_shown(slip.wanted)}."

    mistakes = list(map(told, examples_for(sample, slips, advice.EXAMPLES)))
    shown = {"argument": slips[0].name, "mistakes": mistakes}
    return advice.written(brief, ExplainArgument, shown, sample)


def _was_at_hand(slip: Slip) -> bool:
    row = slip.row
    earlier = [*row.history, *row.steps[: row.turn.earlier if row.turn else 0]]
    known = [[step.arguments, as_data(step.result)] for step in earlier if step.kind == "tool"]
    return slip.wanted in strings(known)


def _commonest(brief: Brief, values: Iterable[str]) -> list[str]:
    """Only values that the guards find to be nobody's own."""
    ranked = (value for value, _ in Counter(values).most_common())
    return [value for value in ranked if not brief.guards.user_data.copied(f"such as {value}")]


def _are_common(slips: list[Slip]) -> bool:
    return advice.is_common([slip.row for slip in slips])


def _name(wrong: Difference) -> str:
    return ".".join(key for key in wrong.path.split(".") if not key.isdecimal())


def _is_date(value: Any) -> bool:
    return bool(DATE.fullmatch(as_text(value)))


def _shown(value: Any) -> str:
    return f'"{one_line(as_text(value), LONGEST_VALUE)}"'

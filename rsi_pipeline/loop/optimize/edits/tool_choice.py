"""Says when to call each tool that is often missed."""

from functools import partial
from operator import itemgetter
from typing import NamedTuple

import dspy
from more_itertools import map_reduce

from rsi_pipeline._util.text import as_text, one_line
from rsi_pipeline.core.lines import Line
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.judge.graders.actions import Actions
from rsi_pipeline.loop.optimize.edits import advice
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft, examples_for
from rsi_pipeline.loop.optimize.race import Aspect
from rsi_pipeline.runners.rollout import conversation, spoken


class ExplainTool(dspy.Signature):
    """An agent should have called this tool after each of these exchanges, and did something else.
    Say what all the exchanges have in common. Do not copy names from them."""

    tool: str = dspy.InputField()
    exchanges: list[str] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    instruction: str = dspy.OutputField(
        desc="One short sentence in the form 'Call this tool when the user ...'."
    )


class Miss(NamedTuple):
    row: Trace
    tool: str
    instead: list[str]  # the tools that were called and should not have been


def drafts_for(brief: Brief, grader: Actions) -> list[Draft]:
    """A draft has a line for every such tool, since one tool's line draws calls from the others."""
    misses = [
        Miss(
            result.asked, mistake.action.name, [m.call.name for m in own if m.call and not m.action]
        )
        for result in brief.failures
        if result.rollout
        for own in [grader.mistakes(result.rollout)]
        for mistake in own
        if mistake.action and not mistake.call
    ]
    by_tool = sorted(map_reduce(misses, lambda miss: miss.tool).values(), key=len, reverse=True)
    common = [own for own in by_tool if advice.is_common([miss.row for miss in own])]
    if not (common := common[: advice.MOST_LINES]):
        return []

    def draft(number: int) -> Draft:
        """In the tool's own description, or in the prompt, taking turns."""
        lines = [
            partial(_line, brief, own, number, line)
            for own in common
            for line in advice.places_for(brief, [] if number % 2 else [own[0].tool])
        ]
        return advice.draft_of(brief, aspect, [miss.row for own in common for miss in own], lines)

    aspect = Aspect("", partial(chose_rightly, grader))
    return list(map(draft, range(brief.problem.settings.wordings)))


def chose_rightly(grader: Actions, run: Trace) -> bool:
    return not run.error and all(each.action and each.call for each in grader.mistakes(run))


def _line(brief: Brief, misses: list[Miss], sample: int, line: Line | None) -> Rule:
    tool, examples = misses[0].tool, examples_for(sample, misses, advice.EXAMPLES)
    shown = {"tool": tool, "exchanges": [_last_exchange(miss.row) for miss in examples]}
    text = advice.written(brief, ExplainTool, shown, sample)
    by_rival = map_reduce(
        ((n, m.row) for m in misses for n in m.instead), itemgetter(0), itemgetter(1)
    )
    if rivals := [name for name, rows in by_rival.items() if advice.is_common(rows)]:
        text += f" Do not call {' or '.join(rivals)} then."
    named = text.replace("this tool", tool) if "this tool" in text else f"{tool}: {text}"
    return advice.placed(brief, line, text if line else named)


def _last_exchange(trace: Trace) -> str:
    """A bare "yes" says nothing without the question before it."""
    said = spoken(conversation(trace, trace.input))
    return " ".join(f"{s.kind}: {one_line(as_text(s.result))}" for s in said[-2:])

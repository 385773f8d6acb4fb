"""Reruns cases without some lines, and tells whose answers changed."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import dspy

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import as_answer, as_text, pick, shorten
from rsi_pipeline._util.words import terms, word_count, words
from rsi_pipeline.core.lines import Line, replaced
from rsi_pipeline.core.records import Rewording, Trace
from rsi_pipeline.core.template_syntax import syntax_in
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.optimize.adapter import Adapter, Result
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.models.tasks import ask

FEW_WORDS = 5  # longer answers may say the same in other words
ANSWER_CHARACTERS = 3000


class SameMistake(dspy.Signature):
    """An agent answered one question twice. Its first answer was marked down."""

    finding: str = dspy.InputField()
    first: Any = dspy.InputField()
    second: Any = dspy.InputField()
    repeats: Literal["yes", "no"] = dspy.OutputField(
        desc="yes if the second answer makes the same wrong claim or choice, in any words."
    )


class Spent(Exception):
    """The reruns that a step needs are more than may be spent."""


@dataclass(frozen=True)
class Reruns:
    adapter: Adapter
    dimension: Dimension
    wording: Wording
    affords: Callable[[Wording, Sequence[Trace]], bool]

    def results(self, dropped: Collection[Line], rows: Sequence[Trace]) -> list[Result]:
        if not self.affords(wording := without(self.wording, dropped), rows):
            raise Spent
        self.adapter.run([wording], rows, [self.dimension.name], "Rerunning without suspect lines")
        return [self.adapter.results[wording, row.id] for row in rows]

    def passing(self, dropped: Collection[Line], rows: Sequence[Trace]) -> list[Trace]:
        return [r.asked for r in self.results(dropped, rows) if r.passes(self.dimension.name)]

    def failing(self, dropped: Collection[Line], rows: Sequence[Trace]) -> list[Trace]:
        return [r.asked for r in self.results(dropped, rows) if r.fails(self.dimension.name)]

    def changed(self, dropped: Collection[Line], rows: Sequence[Trace]) -> int:
        """Dropping a wrong line seldom makes an answer right, since the right line is not there."""
        pairs = list(zip(self.results((), rows), self.results(dropped, rows), strict=True))
        return sum(self.adapter.judge.gateway.map(self.differ, pairs, "Comparing answers"))

    def differ(self, pair: tuple[Result, Result]) -> bool:
        (old, new), name = pair, self.dimension.name
        if not (old.rollout and new.rollout and name in new.values) or new.rollout.error:
            return False  # an outage or a crash says nothing about a line
        if old.said == new.said:
            return False  # whatever an unsteady judge makes of it
        if new.passes(name):
            return True
        (calls, first), (others, second) = map(self._answer, (old.rollout, new.rollout))
        notes = [words(each.scores[name].note) for each in pair]
        if calls or others:  # code that faults a call in the same words has seen the same mistake
            return calls != others and not (self.dimension.is_coded and notes[0] == notes[1])
        was, now = set(terms(first)), set(terms(second))
        asked = set(terms(as_text(old.asked.last_message)))
        figures, again = ({t for t in own - asked if re.search(r"\d", t)} for own in (was, now))
        if was == now or max(map(word_count, (first, second))) <= FEW_WORDS:
            is_reworded = figures and figures == again and (was < now or now < was)
            return was != now and not is_reworded  # "76" and "76 points" are one mistake
        if self.adapter.judge.gateway.models.l2.is_local:  # it finds that all wrong answers agree
            return not figures & now if figures else 2 * len(was & now) < len(was)
        answers = (shorten(text, ANSWER_CHARACTERS) for text in (first, second))
        inputs = dict(zip(("first", "second"), answers, strict=True))
        inputs["finding"], gateway = old.scores[name].note, self.adapter.judge.gateway
        with suppress(BadReply, CallFailed):
            return (
                ask(gateway, "l2", SameMistake, inputs, scope=self.adapter.scope)["repeats"] == "no"
            )
        return False

    def _answer(self, rollout: Trace) -> tuple[list[Any], str]:
        dimension, own = self.dimension.narrowed(rollout)
        calls = [(call.name, call.arguments) for call in own.own_calls] if own.turn else []
        said = as_text(as_answer(pick(own.output, dimension.output)) or "")
        names = "" if calls else " ".join(call.name for call in own.own_calls)
        return calls, f"{names} {said}".strip()


def without(wording: Wording, lines: Collection[Line]) -> Wording:
    """A line's placeholders and tags stay, so that the prompt is filled as before."""
    prompt, rewordings = wording.prompt, {each.place: each for each in wording.rewordings}
    for line in sorted(lines, key=lambda line: -line.start):
        if place := line.describes:
            old = rewordings[place].old if place in rewordings else line.text
            rewordings[place] = Rewording(place, old, "")
        else:
            prompt = replaced(prompt, line.text, " ".join(syntax_in(line.text)), line.number)
    return Wording(prompt, tuple(sorted(rewordings.values())))

"""One version of all that an edit may change: the prompt, and the descriptions of the tools."""

from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple, Self

from rsi_pipeline._util.words import bare_words
from rsi_pipeline.core.edits import edited
from rsi_pipeline.core.lines import Line, lines_in
from rsi_pipeline.core.records import Rewording, Rule, rewordings_in


class Wording(NamedTuple):
    prompt: str
    rewordings: tuple[Rewording, ...] = ()  # only the descriptions that differ from today's

    @property
    def text(self) -> str:
        return "\n".join([self.prompt, *(each.new for each in self.rewordings)])

    def edited(self, rules: Iterable[Rule]) -> Self:
        rules, prompt = list(rules), self.prompt
        for rule in (each for each in rules if not each.describes):
            prompt = edited(prompt, rule.text, rule.replaces, rule.after, rule.near)
        return type(self)(prompt, rewordings_in(rules, self.rewordings))

    def to_come(self, number: int = 1) -> Self:
        """Stands for an edit of it that is not written yet, when a budget is checked."""
        return self._replace(prompt=self.prompt + " " * number)

    def descriptions(self, today: Mapping[str, str]) -> dict[str, str]:
        return {**today, **{place: new for place, _, new in self.rewordings}}

    def lines(self, today: Mapping[str, str]) -> list[Line]:
        described = self.descriptions(today).items()
        return [*lines_in(self.prompt), *(Line(text, describes=place) for place, text in described)]

    def distance(self, other: "Wording") -> tuple[int, ...]:
        """The size of the diff from `other`, in lines and then in words. Last, its own length."""
        today = {place: old for place, old, _ in (*other.rewordings, *self.rewordings)}
        old, new = (
            [*w.prompt.splitlines(), *w.descriptions(today).values()] for w in (other, self)
        )
        hunks = _hunks(*([row for row in side if row.strip()] for side in (old, new)))
        sides = ([bare_words(" ".join(side)) for side in hunk] for hunk in hunks)
        return _size(hunks), sum(_size(_hunks(*each)) for each in sides), len(self.text)


def _hunks(old: list[str], new: list[str]) -> list[tuple[list[str], list[str]]]:
    changes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(old[a:b], new[c:d]) for kind, a, b, c, d in changes if kind != "equal"]


def _size(hunks: list[tuple[list[str], list[str]]]) -> int:
    return sum(max(map(len, hunk)) for hunk in hunks)

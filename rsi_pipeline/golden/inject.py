"""Breaks an original, and has the validator confirm that it broke just what was meant."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.core.workspace import Violation
from rsi_pipeline.golden.settings import Change

MOST_PLACES = 12  # that are tried for one rule in one original

Report = Callable[[str], list[Violation]]


def changed(text: str, change: Change, salt: str, place: str = "any") -> list[str]:
    """The text with the change made in one place, for each place, in a seeded random order."""
    plain = text.replace("\r\n", "\n")
    places: list[re.Match[str]] = list(change.pattern.finditer(plain))
    places = {"first": places[:1], "last": places[-1:]}.get(place, places)
    places.sort(key=lambda match: lottery(salt, str(match.start())))
    made = (
        plain[: match.start()] + match.expand(change.replace) + plain[match.end() :]
        for match in places[:MOST_PLACES]
    )
    return [
        each.replace("\n", "\r\n") if "\r\n" in text else each for each in made if each != plain
    ]


@dataclass
class Injector:
    """Injects violations into one original."""

    report: Report
    salt: str
    place: str = "any"
    refused: list[list[str]] = field(default_factory=list)  # the codes that failed tries gave

    def broken(
        self, text: str, rules: Sequence[tuple[str, list[Change]]], done: Sequence[str] = ()
    ) -> Iterator[tuple[str, list[Violation]]]:
        """Each way to give the text exactly one violation of each rule, and no other."""
        (code, changes), *rest = rules
        wanted = sorted([*done, code])
        drawn = sorted(changes, key=lambda change: lottery(self.salt, change.model_dump_json()))
        tries = (t for change in drawn for t in changed(text, change, self.salt, self.place))
        for spoiled in dict.fromkeys(tries):
            found = self.report(spoiled)
            if (codes := sorted(violation.code for violation in found)) != wanted:
                self.refused.append(codes)
            elif rest:
                yield from islice(self.broken(spoiled, rest, wanted), 1)
            else:
                yield spoiled, found

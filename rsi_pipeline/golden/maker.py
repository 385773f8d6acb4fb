"""Makes a golden set. Each group has its own seed, so a new rule changes no other case."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from more_itertools import roundrobin

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.progress import in_order
from rsi_pipeline._util.text import count, digest
from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.core.workspace import Files, Violation
from rsi_pipeline.golden.sets import GoldenCase, GoldenSet, Kind
from rsi_pipeline.golden.settings import Change, Golden, Negative
from rsi_pipeline.loop.judge.graders.validator import Validator, report

WORKERS = 8


@dataclass(frozen=True)
class Group:
    kind: Kind
    name: str
    rules: list[str]
    variants: int | None
    place: str = "any"
    prepare: Change | None = None
    negative: Negative | None = None
    refused: list[list[str]] = field(default_factory=list)  # the codes that failed tries gave

    def case(self, name: str, text: str, found: list[Violation], answer: str | None) -> GoldenCase:
        return GoldenCase(
            id=f"{self.name}-{digest(name, text, answer, length=8)}",
            kind=self.kind,
            group=self.name,
            rules=self.rules,
            original=name,
            files={name: text},
            violations=found,
            answer=None if answer is None else {name: answer},
        )


@dataclass(frozen=True)
class Maker:
    config: Golden
    validator: Validator
    originals: Files
    folder: Path  # of the originals

    @property
    def source(self) -> str:
        """A digest of everything that the cases depend on."""
        ignored = {"originals", "list_rules"}
        settings = self.config.model_dump(exclude=ignored, exclude_defaults=True)
        return digest(settings, self.validator.model_dump(exclude_defaults=True), self.originals)

    def make(self, commit: str | None) -> GoldenSet:
        self._require_clean()
        groups = self._groups()
        made = in_order(self._cases, groups, "Making cases", WORKERS)
        return GoldenSet(
            seed=self.config.seed,
            commit=commit,
            source=self.source,
            originals=len(self.originals),
            shortfalls={g.name: note for g, (_, note) in zip(groups, made, strict=True) if note},
            cases=[case for cases, _ in made for case in cases],
        )

    def _require_clean(self) -> None:
        files = list(self.originals.items())
        reports = in_order(lambda file: self._report(*file), files, "Originals", WORKERS)
        if dirty := [found[0] for found in reports if found]:
            raise RsiError(
                f"{len(dirty)} of {count(len(files), 'original')} must be mended or moved away, "
                f"since an original is the right answer. {'; '.join(map(str, dirty[:5]))}"
            )

    def _groups(self) -> list[Group]:
        config = self.config
        return [
            *(Group("variant", code, [code], rule.variants) for code, rule in config.rules.items()),
            *(
                Group("combination", "+".join(c.rules), c.rules, c.variants)
                for c in config.combinations
            ),
            *(Group("edge", name, **dict(edge)) for name, edge in config.edge_cases.items()),
            *(
                Group("negative", name, [], n.variants, negative=n)
                for name, n in config.negatives.items()
            ),
        ]

    def _cases(self, group: Group) -> tuple[list[GoldenCase], str | None]:
        """Takes cases from the originals in turn, so that they spread over as many as possible."""
        wanted, salt = group.variants or self.config.variants, f"{self.config.seed} {group.name}"
        names = sorted(self.originals, key=partial(lottery, salt))
        sources = (self._cases_from(group, name, f"{salt} {name}") for name in names)
        cases = list(islice(roundrobin(*sources), wanted))
        if len(cases) == wanted:
            return cases, None
        why = "its `find` has no more places in the originals"
        if refused := group.refused:
            codes = " and ".join(refused[0]) or "nothing"
            tries = count(len(refused), "other change")
            why = (
                f"on {tries} the validator did not report just what was meant. On the first, it "
                f"reported {codes}. Change the injection, or turn the other rule off in `command`"
            )
        return cases, f"{group.name} has {len(cases)} of {count(wanted, 'case')}: {why}."

    def _cases_from(self, group: Group, name: str, salt: str) -> Iterator[GoldenCase]:
        text = self.originals[name]
        if negative := group.negative:
            claimed = [Violation(file=name, code=negative.claims, line=1)]
            for spoiled in dict.fromkeys(negative.inject.applied(text, salt)):
                yield group.case(name, spoiled, self._report(name, spoiled) or claimed, None)
            return
        if group.prepare:
            text, plain = group.prepare.pattern.sub(group.prepare.replace, text), text
            if text == plain:
                return
            if faults := self._report(name, text):
                group.refused.append([fault.code for fault in faults])
                return
        for spoiled, violations in self._broken(group, name, text, salt):
            yield group.case(name, spoiled, violations, text)

    def _broken(
        self, group: Group, name: str, text: str, salt: str, done: int = 0
    ) -> Iterator[tuple[str, list[Violation]]]:
        """Each way to break every rule once, and no other. The first `done` are broken already."""
        wanted, changes = group.rules[: done + 1], self.config.rules[group.rules[done]].inject
        drawn = sorted(changes, key=lambda change: lottery(salt, change.model_dump_json()))
        tries = (each for change in drawn for each in change.applied(text, salt, group.place))
        for spoiled in dict.fromkeys(tries):
            found = self._report(name, spoiled)
            if (codes := sorted(violation.code for violation in found)) != sorted(wanted):
                group.refused.append(codes)
            elif wanted != group.rules:
                yield from islice(self._broken(group, name, spoiled, salt, done + 1), 1)
            else:
                yield spoiled, found

    def _report(self, name: str, text: str) -> list[Violation]:
        try:
            found = report(self.validator, {name: text})
        except CallFailed as error:
            raise RsiError(f"The validator failed on {name}: {error}. Check `command`.") from None
        return sorted(found, key=lambda violation: (violation.line or 0, violation.code))

"""Makes a golden set. Each group has its own seed, so a new rule changes no other case."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.progress import in_order
from rsi_pipeline._util.text import count, digest
from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.core.workspace import Files, Violation
from rsi_pipeline.golden.inject import Injector, changed
from rsi_pipeline.golden.sets import GoldenCase, GoldenSet, Kind
from rsi_pipeline.golden.settings import Change, Golden, Negative
from rsi_pipeline.loop.judge.graders.validator import Validator, report

WORKERS = 8
Made = tuple[str, list[Violation], str | None]  # the broken text, its violations, and the answer


@dataclass(frozen=True)
class Group:
    kind: Kind
    name: str
    rules: list[str]
    variants: int | None
    place: str = "any"
    prepare: Change | None = None
    negative: Negative | None = None


@dataclass(frozen=True)
class Maker:
    config: Golden
    validator: Validator
    originals: Files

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
        wanted, refused = group.variants or self.config.variants, list[list[str]]()
        cases = list(islice(self._in_turn(group, refused), wanted))
        if len(cases) == wanted:
            return cases, None
        why = "its `find` has no more places in the originals"
        if refused:
            codes = " and ".join(refused[0]) or "nothing"
            tries = count(len(refused), "other change")
            why = (
                f"on {tries} the validator did not report just what was meant. On the first, it "
                f"reported {codes}. Change the injection, or turn the other rule off in `command`"
            )
        return cases, f"{group.name} has {len(cases)} of {count(wanted, 'case')}: {why}."

    def _in_turn(self, group: Group, refused: list[list[str]]) -> Iterator[GoldenCase]:
        """Takes cases from the originals in turn, so that they spread over as many as possible."""
        salt = f"{self.config.seed} {group.name}"
        names = sorted(self.originals, key=partial(lottery, salt))
        sources = [(name, self._breaks(group, name, f"{salt} {name}", refused)) for name in names]
        while sources:
            name, source = sources.pop(0)
            if made := next(source, None):
                sources.append((name, source))
                text, violations, answer = made
                yield GoldenCase(
                    id=f"{group.name}-{digest(name, text, answer, length=8)}",
                    kind=group.kind,
                    group=group.name,
                    rules=group.rules,
                    original=name,
                    files={name: text},
                    violations=violations,
                    answer=None if answer is None else {name: answer},
                )

    def _breaks(
        self, group: Group, name: str, salt: str, refused: list[list[str]]
    ) -> Iterator[Made]:
        text, check = self.originals[name], partial(self._report, name)
        if negative := group.negative:
            claimed = [Violation(file=name, code=negative.claims, line=1)]
            for spoiled in dict.fromkeys(changed(text, negative.inject, salt)):
                yield spoiled, check(spoiled) or claimed, None
            return
        if group.prepare:
            text, plain = group.prepare.pattern.sub(group.prepare.replace, text), text
            if text == plain:
                return
            if faults := check(text):
                refused.append([fault.code for fault in faults])
                return
        rules = [(code, self.config.rules[code].inject) for code in group.rules]
        for spoiled, violations in Injector(check, salt, group.place, refused).broken(text, rules):
            yield spoiled, violations, text

    def _report(self, name: str, text: str) -> list[Violation]:
        try:
            found = report(self.validator, {name: text})
        except CallFailed as error:
            raise RsiError(f"The validator failed on {name}: {error}. Check `command`.") from None
        return sorted(found, key=lambda violation: (violation.line or 0, violation.code))

"""What a run of cases gave: pass rates, a drop against an earlier run, and JUnit XML."""

from xml.etree import ElementTree

from more_itertools import map_reduce
from pydantic import computed_field

from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.core.quality import MOST_UNSCORED
from rsi_pipeline.core.records import Cost, Graded, Record
from rsi_pipeline.core.subjects import Split
from rsi_pipeline.golden.sets import Kind


class CaseResult(Graded):
    kind: Kind
    group: str
    split: Split
    edited: bool


class Rate(Record):
    passed: int
    failed: int
    unscored: int
    rate: float | None  # of those that were scored


class Results(Record):
    set: str
    prompt_version: str
    cost: Cost
    cases: list[CaseResult]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> Rate:
        return rate_of(self.cases)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def by_rule(self) -> dict[str, Rate]:
        return dict(map_reduce(self.cases, lambda case: case.group, reducefunc=rate_of))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def negatives(self) -> dict[str, int]:
        edited = [case.edited for case in self.cases if case.kind == "negative"]
        return {"cases": len(edited), "edited": sum(edited)}


def rate_of(cases: list[CaseResult]) -> Rate:
    passed, failed, unscored = ([c.passed for c in cases].count(x) for x in (True, False, None))
    rate = passed / (passed + failed) if passed + failed else None
    return Rate(passed=passed, failed=failed, unscored=unscored, rate=rate)


def objection(
    now: Results, least: float | None, earlier: Results | None, margin: float
) -> str | None:
    """Why CI should fail. An unscored case counts as failed, as the change may be the cause."""
    total = now.total
    if total.unscored > MOST_UNSCORED * len(now.cases):
        return (
            f"{total.unscored} of {count(len(now.cases), 'case')} are unscored, too many to tell."
        )
    lost = f" Unscored, and so not passed: {count(total.unscored, 'case')}." * bool(total.unscored)
    if least is not None and (rate := total.passed / max(len(now.cases), 1)) < least:
        return f"The pass rate is {rate:.1%}, under {least:.1%}.{lost}"
    if earlier is None:
        return None
    before = {case.id: case for case in earlier.cases if case.passed is not None}
    both = [(before[c.id], c) for c in now.cases if c.id in before]
    if not both:
        return "The baseline has none of these cases. Write it again with --json."
    if edits := [new.id for old, new in both if new.kind == "negative" and new.edited > old.edited]:
        return f"It now edits {count(len(edits), 'negative case')}, such as {edits[0]}."
    old, new = (sum(bool(case.passed) for case in side) for side in zip(*both, strict=True))
    if old - new > margin * len(both):
        return (
            f"Of {count(len(both), 'case')} in both runs, {old} passed before and {new} now.{lost}"
        )
    return None


def junit(results: Results) -> bytes:
    total = results.total
    counts = {"tests": len(results.cases), "failures": total.failed, "errors": total.unscored}
    numbers = {name: str(number) for name, number in counts.items()}
    root = ElementTree.Element("testsuites", numbers)
    suite = ElementTree.SubElement(root, "testsuite", numbers, name=f"golden {results.set}")
    for case in results.cases:
        test = ElementTree.SubElement(suite, "testcase", classname=case.group, name=case.id)
        if not case.passed:
            bad = [s for s in case.scores if (s.level is None if case.passed is None else s.low)]
            names = ", ".join(score.dimension for score in bad)
            kind = "error" if case.passed is None else "failure"
            told = ElementTree.SubElement(test, kind, message=names)
            told.text = "\n".join(one_line(f"{s.dimension}: {s.note}", 700) for s in bad)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)

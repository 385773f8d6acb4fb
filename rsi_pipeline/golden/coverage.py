"""What the validator knows and production shows, beside what the set has cases for."""

from collections import Counter
from pathlib import Path

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.text import as_data, as_text, first_at, one_line, pick
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Record
from rsi_pipeline.core.workspace import targets
from rsi_pipeline.golden.current import maker_of, set_of
from rsi_pipeline.golden.sets import MARK
from rsi_pipeline.loop.judge.graders.reports import KEYS
from rsi_pipeline.loop.judge.graders.validator import Validator, run
from rsi_pipeline.store import Store


class Covered(Record):
    code: str
    cases: int
    heldout: int
    in_production: int


class Coverage(Record):
    set: str
    rules: list[Covered]  # those with a case, or seen in production
    production_without_case: list[str]  # the commonest first
    validator_without_case: list[str] | None  # None where its rules are not listed
    without_heldout_case: list[str]


def coverage_of(agent: Agent, store: Store, name: str | None = None) -> Coverage:
    maker = maker_of(agent)
    command = maker.config.list_rules
    known = _listed_rules(maker.validator, command, agent.folder) if command else None
    cases, traces = set_of(agent, name), store.traces.between(*store.window())
    real = (trace for trace in traces if pick(trace.reference, MARK) is None)
    seen = Counter(code for trace in real for code in {target.code for target in targets(trace)})
    have = Counter(code for case in cases.cases for code in case.rules)
    held = Counter(code for case in cases.cases if case.split == "heldout" for code in case.rules)
    return Coverage(
        set=cases.name,
        rules=[
            Covered(code=code, cases=have[code], heldout=held[code], in_production=seen[code])
            for code in sorted({*have, *seen})
        ],
        production_without_case=[code for code, _ in seen.most_common() if not have[code]],
        validator_without_case=None if known is None else sorted(set(known) - have.keys()),
        without_heldout_case=sorted(have.keys() - held.keys()),
    )


def _listed_rules(validator: Validator, command: list[str], folder: Path) -> list[str]:
    """From a JSON list, from SARIF, or from the first word of each line."""
    try:
        done = run(validator, validator.placed(command), folder, "list_rules")
        if done.returncode:
            raise CallFailed(f"it exited with {done.returncode}: {one_line(done.stderr)}")
    except CallFailed as error:
        raise RsiError(f"`list_rules` failed: {error}. Mend it.") from None
    if isinstance(listed := as_data(done.stdout), str):
        return [line.split()[0] for line in listed.splitlines() if line.strip()]
    listed = pick(listed, "runs.0.tool.driver.rules") or pick(listed, "rules") or listed
    paths = (*KEYS["code"], "id", "name", "")
    return [as_text(first_at(rule, paths) or "") for rule in listed]

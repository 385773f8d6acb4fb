"""An agent's golden set: made, compared with what is known, and run."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rsi_pipeline.config import Agent
from rsi_pipeline.config.golden import Golden
from rsi_pipeline.errors import BadFile, RsiError
from rsi_pipeline.golden import sets
from rsi_pipeline.golden.coverage import Coverage, coverage, listed_rules
from rsi_pipeline.golden.making import Maker, source_of
from rsi_pipeline.golden.renamed import under_first_names
from rsi_pipeline.golden.results import CaseResult, Results
from rsi_pipeline.golden.sets import GoldenCase, GoldenSet
from rsi_pipeline.judge.reports import is_checked
from rsi_pipeline.progress import as_finished, say
from rsi_pipeline.prompts import version_of
from rsi_pipeline.publish.git import git
from rsi_pipeline.records import Record, Score, Trace
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.settings import load_yaml, read_text
from rsi_pipeline.text import one_line, pick
from rsi_pipeline.workflow import hosts
from rsi_pipeline.workflow.session import Session

SETS, FAILED = "golden", "failed golden cases"
SPLITS = ("train", "dev", "heldout")


class Summary(Record):
    set: str
    path: Path
    commit: str | None
    originals: int
    cases: int
    groups: dict[str, dict[str, int]]  # cases by split
    warnings: list[str]


@dataclass(frozen=True)
class Choice:
    cases: Collection[str] = ()
    rules: Collection[str] = ()
    splits: Collection[str] = ()
    last_failed: bool = False


def make(agent: Agent) -> Summary:
    made = _made(agent)
    groups = {case.group: dict.fromkeys(SPLITS, 0) for case in made.cases}
    for case in made.cases:
        groups[case.group][case.split] += 1
    loose = "The originals are in no commit as they are now, so the set is tied to none."
    return Summary(
        set=made.name,
        path=agent.folder / SETS / f"{made.name}.json",
        commit=made.commit,
        originals=made.originals,
        cases=len(made.cases),
        groups=groups,
        warnings=[*made.shortfalls.values()] + ([] if made.commit else [loose]),
    )


def set_of(agent: Agent, name: str | None = None) -> GoldenSet:
    """The one named, or the current one. That is made again if its sources have changed."""
    if name:
        return sets.load(agent.folder / SETS, name)
    maker, found = _maker(agent)[0], sets.current(agent.folder / SETS)
    if found and found.source == source_of(maker.config, maker.validator, maker.originals):
        return found
    made = _made(agent)
    say(f"Made the golden set {made.name}.")
    return made


def covered(session: Session, name: str | None = None) -> Coverage:
    maker = _maker(session.agent)[0]
    command, folder = maker.config.list_rules, session.agent.folder
    known = listed_rules(maker.validator, command, folder) if command else None
    return coverage(set_of(session.agent, name), known, session.traces.between(*session.window()))


def waiting(session: Session) -> list[Trace]:
    """The cases that have no trace under today's prompt."""
    if not session.config.golden:
        return []
    cases = {_trace_id(session, case.id): case for case in set_of(session.agent).cases}
    done = session.traces.by_id(list(cases))
    return [session.redactor.record(c.trace) for name, c in cases.items() if name not in done]


def make_traces(session: Session) -> None:
    def one(case: Trace) -> Trace | None:
        return roll_out(session.runner, session.baseline, case)

    if due := waiting(session):
        session.runner  # noqa: B018  (started once, before the threads ask for it)
        made = as_finished(one, due, "Running the golden cases", session.gateway.workers)
        for trace in filter(None, made):
            trace = trace.but(id=_trace_id(session, trace.id), made_by=session.agent_version)
            session.traces.add([session.redactor.record(trace)])


def run(
    session: Session,
    choice: Choice,
    *,
    name: str | None = None,
    prompt: str | None = None,
    scope: str = "",
) -> Results:
    """Under the prompt in the agent's folder, unless another is given: CI tests its checkout."""
    frozen = set_of(session.agent, name)
    # By case, the cache that holds its failure: an older pass must not hide one seen with --fresh.
    failed: dict[str, str] = session.marks.get(FAILED) or {}
    chosen = _chosen(frozen, choice, failed)
    scopes = {case.id: scope or failed.get(case.id, "") for case in chosen}
    text = prompt or hosts.of_prompts(session.agent, session.home, on_disk=True).baseline()
    runner, judge = session.runner, session.judge
    session.ledger.work = "golden"

    def one(case: GoldenCase) -> CaseResult:
        ran = roll_out(runner, text, session.redactor.record(case.trace), scopes[case.id])
        outage = Score(trace_id=case.id, dimension="run", judge="", note="The run met an outage.")
        scores = judge.score_all(ran, scopes[case.id]) if ran else [outage]
        if case.split == "heldout":  # or a person would tune the prompt on it
            scores = [s if s.level is None else s.but(note="(held out)") for s in scores]
        about = case.model_dump(include={"id", "kind", "group"})
        edited = bool(ran and pick(ran.output, "files"))
        return CaseResult(**about, split=case.split, edited=edited, scores=scores)

    results = session.gateway.map(one, chosen, "Golden cases")
    others = {name: own for name, own in failed.items() if name not in scopes}
    session.marks.set(FAILED, others | {r.id: scopes[r.id] for r in results if not r.passed})
    cost = session.ledger.spent()
    return Results(set=frozen.name, prompt_version=version_of(text), cost=cost, cases=results)


def prompt_of(session: Session, candidate_id: str | None) -> str | None:
    if candidate_id is None:
        return None
    if not (trial := session.rounds.trial(candidate_id)):
        raise RsiError(
            f"No candidate has the id {one_line(candidate_id)}. `rsi run --json` gives it."
        )
    return trial.candidate.prompt


def _chosen(frozen: GoldenSet, choice: Choice, failed: Collection[str]) -> list[GoldenCase]:
    cases = frozen.cases
    groups = {name for case in cases for name in (case.group, *case.rules)}
    for kind, given, known in (
        ("case", choice.cases, {case.id for case in cases}),
        ("rule", choice.rules, groups),
        ("split", choice.splits, set(SPLITS)),
    ):
        if unknown := sorted(set(given) - known):
            some = ", ".join(sorted(known)[: 3 if kind == "case" else 40])
            why = frozen.shortfalls.get(unknown[0], f"It has, for example, {some}.")
            raise RsiError(f"The set has no {kind} {one_line(unknown[0])}. {why}")
    fitting = [
        case
        for case in cases
        if (not choice.cases or case.id in choice.cases)
        and (not choice.rules or {case.group, *case.rules} & set(choice.rules))
        and (not choice.splits or case.split in choice.splits)
    ]
    if not fitting:
        raise RsiError("No case fits all the filters, so none was run. Leave one of them out.")
    return [case for case in fitting if not choice.last_failed or case.id in failed]


def _trace_id(session: Session, case_id: str) -> str:
    return f"{case_id} {version_of(session.baseline)}"


def _made(agent: Agent) -> GoldenSet:
    maker, folder = _maker(agent)
    is_clean = git(folder, "status", "--porcelain", "--", ".", check=False) == ""
    commit = git(folder, "log", "-1", "--format=%H", "--", ".", check=False) if is_clean else None
    made = maker.make((commit or "").strip() or None)
    if not made.cases:
        raise RsiError(f"No case could be made. {next(iter(made.shortfalls.values()))}")
    sets.save(made, agent.folder / SETS)
    return made


def _maker(agent: Agent) -> tuple[Maker, Path]:
    """Also gives the originals' folder."""
    if not agent.config.golden:
        raise RsiError(
            f"{agent.folder / 'agent.yaml'} has no `golden`. Name the set's config there."
        )
    config = load_yaml(path := agent.folder / agent.config.golden, Golden)
    validators = [config.validator, *(d.validator for d in agent.rubric.dimensions)]
    if not (validator := next(filter(None, validators), None)):
        raise RsiError(
            f"{path} needs a validator. Give one there, or in a dimension of the rubric."
        )
    folder = path.parent / Path(config.originals).expanduser()
    names = sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())
    # A copy of an original would be a second subject, perhaps on the other side of the gate.
    by_text = {read_text(folder / n): n for n in reversed(names) if is_checked(validator, n)}
    if not (
        originals := dict(sorted((name, text) for text, name in by_text.items() if text.strip()))
    ):
        raise RsiError(f"{folder} has no file that matches {validator.include}. Check `originals`.")
    with suppress(BadFile):  # a spoiled set is made again
        if earlier := sets.current(agent.folder / SETS):
            originals = under_first_names(originals, earlier)
    return Maker(config, validator, originals), folder

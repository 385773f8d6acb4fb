"""Makes an agent's golden set, and makes it again when its sources change."""

from contextlib import suppress
from pathlib import Path

from rsi_pipeline._util.errors import BadFile, RsiError
from rsi_pipeline._util.git import git
from rsi_pipeline._util.progress import say
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.settings import load_yaml, read_text
from rsi_pipeline.core.records import Record
from rsi_pipeline.golden import sets
from rsi_pipeline.golden.maker import Maker
from rsi_pipeline.golden.sets import GoldenSet
from rsi_pipeline.golden.settings import Golden
from rsi_pipeline.loop.judge.graders.validator import Validator, is_checked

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


def make_set(agent: Agent) -> Summary:
    made = _freeze(agent)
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
    """The named set, or else the current one, which is made again if its sources changed."""
    if name:
        return sets.load(agent.folder / SETS, name)
    maker, found = maker_of(agent), sets.current(agent.folder / SETS)
    if found and found.source == maker.source:
        return found
    made = _freeze(agent)
    say(f"Made the golden set {made.name}.")
    return made


def _freeze(agent: Agent) -> GoldenSet:
    maker = maker_of(agent)
    folder = maker.folder
    is_clean = git(folder, "status", "--porcelain", "--", ".", check=False) == ""
    commit = git(folder, "log", "-1", "--format=%H", "--", ".", check=False) if is_clean else None
    made = maker.make((commit or "").strip() or None)
    if not made.cases:
        raise RsiError(f"No case could be made. {next(iter(made.shortfalls.values()))}")
    sets.save(made, agent.folder / SETS)
    return made


def maker_of(agent: Agent) -> Maker:
    if not agent.config.golden:
        file = agent.folder / "agent.yaml"
        raise RsiError(f"{file} has no `golden`. Name the set's config there.")
    config = load_yaml(path := agent.folder / agent.config.golden, Golden)
    validators = [config.validator, *(g for g in agent.rubric.graders if isinstance(g, Validator))]
    if not (validator := next(filter(None, validators), None)):
        advice = "Give one there, or in a dimension of the rubric."
        raise RsiError(f"{path} needs a validator. {advice}")
    folder = path.parent / Path(config.originals).expanduser()
    names = sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())
    # Equal files count once. As two subjects, one could be in train and the other held out.
    by_text = {read_text(folder / n): n for n in reversed(names) if is_checked(validator, n)}
    originals = dict(sorted((name, text) for text, name in by_text.items() if text.strip()))
    if not originals:
        raise RsiError(f"{folder} has no file that matches {validator.include}. Check `originals`.")
    with suppress(BadFile):  # a damaged set is made again
        if earlier := sets.current(agent.folder / SETS):
            originals = sets.under_first_names(originals, earlier)
    return Maker(config, validator, originals, folder)

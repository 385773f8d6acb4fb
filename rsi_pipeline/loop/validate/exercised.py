"""Checks that the reruns really run a change. If not, it would be proven as good as itself."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rsi_pipeline._util.errors import BudgetSpent, CallFailed, ModelDown, RsiError
from rsi_pipeline._util.text import code_span
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import parted
from rsi_pipeline.core.records import Candidate, Trace
from rsi_pipeline.loop.validate.checkouts import Branch
from rsi_pipeline.runners.code import SOURCE
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.proof import prove
from rsi_pipeline.runners.transport import TimedOut

PROBES, FILE_PROBES, MOST_NAMED = 8, 32, 3  # traces that are tried, and files that are named
NEVER_RUN = re.compile(
    r"(^|/)(tests?/|docs?/|\.git|test_[^/]*$|README|CHANGELOG|LICENSE)|[._](test|spec)\.\w+$"
)
OWN_MODEL = (
    "The agent made no call to api_base, so it would not use another model. Have it send its "
    "calls to the api_base that it is given."
)


@dataclass(frozen=True)
class Changed:
    """The agent as it would be."""

    prompt: str
    program: Program
    start: Callable[[Agent], Program]  # runs an agent in new processes
    branch: Branch | None = None

    def has_other_model(self, program: Program) -> bool:
        return self.program.agent.config.models.agent != program.agent.config.models.agent

    def files(self, program: Program) -> list[str]:
        """The changed files, less those that are tested otherwise or that do not count."""
        if not self.branch:
            return []
        agent, known = program.agent, set[Path]()
        for each in (*agent.config.prompts.values(), *self.program.agent.config.prompts.values()):
            if not (each.file.endswith(".py") and agent.config.runner.is_own_agent):
                known.add(agent.code_folder / each.file)
        settings = "agent.yaml", agent.config.rubric, agent.config.runner.output_schema
        known |= {agent.code_folder / name for name in settings if name}
        names = {os.path.relpath(file, self.branch.before.root) for file in known}
        return [name for name in self.branch.files if name not in names]

    def has_other_runner(self, program: Program) -> bool:
        old, new = program.agent, self.program.agent
        return (old.config.runner, old.output_schema) != (new.config.runner, new.output_schema)


def why_unused(
    program: Program, changed: Changed, candidate: Candidate, rows: list[Trace]
) -> str | None:
    """Why the agent would ignore the other model or the other prompt."""
    if not program.agent.config.runner.is_own_agent:
        return None
    if changed.has_other_model(program) and not calls_api_base(changed, rows):
        return OWN_MODEL
    old, new = parted(candidate.baseline), parted(candidate.prompt)
    edited = [name for name in new if candidate.floor and new[name] != old.get(name)]
    traces = {name: [t for t in rows if t.may_run(name)][:PROBES] for name in edited}
    if idle := traces.keys() - prove(program.own_agent, candidate.baseline, traces).keys():
        return f"No run that was tried used the prompt of {min(idle) or 'the agent'}."
    return None


def calls_api_base(changed: Changed, rows: list[Trace]) -> bool:
    for trace in rows[:PROBES]:
        with suppress(CallFailed):
            if changed.program.own_agent.run(changed.prompt, trace, "probe")[1]:
                return True
    return False


def why_broken(changed: Changed, rows: list[Trace]) -> str | None:
    """Why a branch's code cannot even be started."""
    if not (changed.branch and rows and changed.program.agent.config.runner.is_own_agent):
        return None
    try:
        with suppress(CallFailed):
            changed.program.runner(changed.prompt, rows[0], "probe")
    except (BudgetSpent, ModelDown):
        raise
    except RsiError as error:
        return f"The changed agent cannot be run: {code_span(str(error))}"
    return None


def why_not_run(program: Program, changed: Changed, floor: float, rows: list[Trace]) -> str | None:
    """Names changed files whose effect the figures may lack.

    A gain shows that something changed. No loss shows nothing, so that needs more proof.
    """
    if not (changed.branch and (files := _at_issue(program, changed))):
        return None
    runner, root = program.agent.config.runner, changed.branch.after.root
    tools = {call.name for trace in rows for call in trace.tool_calls if runner.tools == "replay"}
    if suspects := [name for name in files if tools and (floor or _mentions(root / name, tools))]:
        return (
            f"The tools were replayed, so a change to them in {_listed(suspects)} did not run. "
            "Set runner.tools to `live` on the base branch, if they are safe to run again."
        )
    is_more = _changes_more(program, changed)
    if not (runner.python or runner.command):
        return None if is_more and not floor else left_out(program, changed).strip()
    files = [name for name in files if not is_more or SOURCE.search(name)]
    if floor and files and not _needs(changed, root, files, rows):
        return (
            f"No run that was tried needed {_listed(files)}. If the agent uses an installed or "
            "built copy, have `runner` start it from the source."
        )
    return None


def left_out(program: Program, changed: Changed) -> str:
    """A sentence on the files that no rerun can use, if there are any."""
    runner = program.agent.config.runner
    if runner.python or runner.command or not (files := _at_issue(program, changed)):
        return ""
    return (
        f" Nothing ran {_listed(files)}. To test code, set runner.python or runner.command, "
        "which start the agent from each checkout."
    )


def _at_issue(program: Program, changed: Changed) -> list[str]:
    """Docs and tests are left aside, unless they are all that changed."""
    files = changed.files(program)
    rest = [name for name in files if not NEVER_RUN.search(name)]
    return rest if rest or _changes_more(program, changed) else files


def _changes_more(program: Program, changed: Changed) -> bool:
    others = changed.has_other_model(program) or changed.has_other_runner(program)
    return others or changed.prompt != program.baseline


def _mentions(file: Path, tools: set[str]) -> bool:
    return file.is_file() and any(name.encode() in file.read_bytes() for name in tools)


def _needs(changed: Changed, root: Path, files: list[str], rows: list[Trace]) -> bool:
    """Whether a run that works with these files fails without them."""

    def works(program: Program, trace: Trace) -> bool | None:
        try:
            ran, _ = program.own_agent.run(changed.prompt, trace, "probe")
        except (BudgetSpent, ModelDown):
            raise
        except (CallFailed, TimedOut):
            return None
        except RsiError:
            return False
        return not (ran.error or any(step.error for step in ran.steps))

    for some in (rows[:1], rows[1:FILE_PROBES]):
        good = [trace for trace in some if works(changed.program, trace)]
        with _spoilt(root / name for name in files):
            broken = changed.start(changed.program.agent)
            if any(works(broken, trace) is False for trace in good):
                return True
    return False


@contextmanager
def _spoilt(files: Iterator[Path]) -> Iterator[None]:
    """Links to nowhere stand in for them, which also fails code that reads a whole folder."""
    kept = {file: file.with_name(f".{file.name}.kept") for file in files if file.is_file()}
    for file, aside in kept.items():
        file.rename(aside)
        file.symlink_to("nowhere")
    try:
        yield
    finally:
        for file, aside in kept.items():
            aside.replace(file)


def _listed(files: list[str]) -> str:
    more = f" and {len(files) - MOST_NAMED} more" if files[MOST_NAMED:] else ""
    return ", ".join(map(code_span, files[:MOST_NAMED])) + more

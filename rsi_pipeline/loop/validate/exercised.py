"""Checks that the reruns really run a change. If not, it would be proven as good as itself."""

import re
from contextlib import suppress

from rsi_pipeline._util.errors import BudgetSpent, CallFailed, ModelDown, RsiError
from rsi_pipeline._util.text import code_span
from rsi_pipeline.core.prompts import parted
from rsi_pipeline.core.records import Candidate, Trace, Trial
from rsi_pipeline.core.tool_calls import mode_of
from rsi_pipeline.loop.validate.changed import Changed
from rsi_pipeline.loop.validate.probes import first_idle, runs_the_same_without
from rsi_pipeline.runners.code import SOURCE
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.proof import prove

PROBES, MOST_NAMED = 8, 3  # traces that are tried, and files that are named
NEVER_RUN = re.compile(
    r"(^|/)(tests?/|docs?/|\.git|test_[^/]*$|README|CHANGELOG|LICENSE)|[._](test|spec)\.\w+$"
)
BUILT = "If it uses an installed or built copy of that, have `runner` start from the source."
OWN_MODEL = (
    "The agent made no call to api_base, so it would not use another model. Have it send its "
    "calls to the api_base that it is given."
)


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


def why_idle(program: Program, changed: Changed, rows: list[Trace]) -> str | None:
    """Saves a try where nothing that changed is a part of the agent."""
    if not changed.branch or _changes_more(program, changed):
        return None
    runner, files = program.agent.config.runner, changed.files(program)
    if not (runner.python or runner.command):
        return left_out(program, changed).strip()
    if not runs_the_same_without(changed, changed.branch.after.root, files, rows):
        return None
    return f"The agent runs the same without {_listed(files)}, so there is nothing to test. {BUILT}"


def why_not_run(program: Program, changed: Changed, trial: Trial, rows: list[Trace]) -> str | None:
    """Names a part of a branch whose effect the figures may lack.

    A gain shows that something changed. No loss shows nothing, so that needs more proof.
    """
    if not (changed.branch and (files := _at_issue(program, changed))):
        return None
    runner, floor = program.agent.config.runner, trial.candidate.floor
    called = {call.name for trace in rows for call in trace.tool_calls}
    if runner.replays and any(mode_of(name, runner.modes) != "live" for name in called):
        return (
            f"The tools were replayed, so whatever {_listed(files)} may change in them did not "
            "run. Set runner.tools to `live` on the base branch, if they are safe to run again."
        )
    before, after = models_of(trial)
    if lost := [name for name in after.keys() - before if not after[name].endswith(name)]:
        return (
            f"The code asks for the model {code_span(min(lost))}, but models.agent answered. "
            "Change that in agent.yaml too, or add --agent-model."
        )
    is_more = _changes_more(program, changed)
    if not (runner.python or runner.command):
        return None if is_more and not floor else left_out(program, changed).strip()
    files = [name for name in files if SOURCE.search(name)] or ([] if is_more else files)
    if floor and (idle := first_idle(changed, changed.branch.after.root, files, rows)):
        return f"The agent runs without {code_span(idle)}, so the change to it is untested. {BUILT}"
    return None


def models_of(trial: Trial) -> tuple[dict[str, str], dict[str, str]]:
    """What each side asked api_base for, and which model answered."""
    before: dict[str, str] = {}
    after: dict[str, str] = {}
    for old, new in (run.usage for pair in trial.pairs for run in pair.runs if run.usage):
        before, after = before | old.models, after | new.models
    return before, after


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
    return changed.has_other_settings(program) or changed.prompt != program.baseline


def _listed(files: list[str]) -> str:
    more = f" and {len(files) - MOST_NAMED} more" if files[MOST_NAMED:] else ""
    return ", ".join(map(code_span, files[:MOST_NAMED])) + more

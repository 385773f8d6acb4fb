"""The commands that test a change, and post the verdict."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import ValidationError
from typer import Argument, Exit, Option

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.cli.options import ApiBase, Folder, Json, Model
from rsi_pipeline.cli.output import ending, show, tell, warn
from rsi_pipeline.config import Repository
from rsi_pipeline.config.agent import Agent, load_agent
from rsi_pipeline.config.settings import explain, read_text
from rsi_pipeline.core.prompts import with_component

NO_REPORT = "**This change is untested.** `rsi test` ended with an error. The job's log has it."
EXIT_CODES = {"accepted": 0, "rejected": 3, "undecided": 4}


def test(
    folder: Folder,
    prompt: Annotated[Path | None, Option(metavar="FILE", help="Test this prompt.")] = None,
    component: Annotated[str, Option(metavar="NAME", help="Which of several prompts it is.")] = "",
    ref: Annotated[
        str | None, Option(metavar="GIT_REF", help="Test what this branch or commit changes.")
    ] = None,
    base: Annotated[
        str | None, Option(metavar="GIT_REF", help="Its baseline. Default: the base branch.")
    ] = None,
    agent_model: Annotated[
        str | None, Option(metavar="NAME", help="Test the agent on this model.")
    ] = None,
    not_worse: Annotated[
        float, Option(metavar="POINTS", help="Ask whether a larger loss is ruled out.")
    ] = 0,
    report: Annotated[
        Path | None, Option("--markdown", metavar="FILE", help="Also write the report here.")
    ] = None,
    model: Model = None,
    api_base: ApiBase = None,
    as_json: Json = False,
) -> None:
    """Test another prompt, model or branch on held-out subjects.

    Exits with 0 if it is accepted, 3 if it is rejected, and 4 if there is no verdict.
    """
    if report:
        _clear(report, folder, prompt)
    if not (prompt or ref or agent_model):
        raise RsiError("Name a change to test: --prompt FILE, --ref GIT_REF or --agent-model NAME.")
    if base and not ref:
        raise RsiError("--base names the baseline of --ref. Give that too.")
    if not 0 <= not_worse < 100:
        raise RsiError("--not-worse takes points out of 100, such as 5.")
    if prompt and not (text := read_text(prompt)).strip():
        raise RsiError(f"{prompt} is empty. Put the whole prompt in it.")
    agent = other = load_agent(folder, model, api_base)  # a typo is reported before the imports
    from rsi_pipeline.core import markdown
    from rsi_pipeline.loop.ingest.inputs import weeks_waiting
    from rsi_pipeline.loop.round import ingest
    from rsi_pipeline.loop.validate.changed import Changed
    from rsi_pipeline.loop.validate.refs import sides_of
    from rsi_pipeline.loop.validate.tries import try_change
    from rsi_pipeline.reviews.agreement import agreement
    from rsi_pipeline.session import Session

    _keep_to_its_store(agent)
    with ExitStack() as stack:
        branch = None
        if ref:
            agent, other, branch = stack.enter_context(sides_of(agent, ref, base, model, api_base))
        run = stack.enter_context(Session(agent))
        other = _on_model(other, agent_model) if agent_model else other
        store, program = run.store, run.program if other == agent else run.start(other)
        whole = program.baseline
        if prompt:
            whole = with_component(whole, other.config.component_named(component), text)
        warn(rows=ingest(run, weeks_waiting(agent, store)))
        changed = Changed(whole, program, run.start, branch)
        parts = agent, store, run.judge, run.program, run.plan()
        trial = try_change(*parts, changed, not_worse / 100)
        cost, judges = store.ledger.spent(), agreement(agent, store)
    verdict = trial.verdict
    assert verdict
    page = {"candidate": trial.candidate, "verdict": verdict, "agreement": judges}
    if report:
        report.write_text(markdown.render("test", **page), encoding="utf-8")
    found = {"agent": agent.name, "verdict": verdict, "try": trial.candidate.tried}
    show(
        found | {"fidelity": verdict.fidelity, "cost": cost}, as_json, "test", ending(cost), **page
    )
    raise Exit(EXIT_CODES[verdict.status])


def comment(
    file: Annotated[Path, Argument(metavar="FILE", help="What `rsi test --markdown` wrote.")],
    number: Annotated[int, Option(min=1, help="Of the pull request or merge request.")],
    github: Annotated[str | None, Option(metavar="OWNER/NAME")] = None,
    gitlab: Annotated[str | None, Option(metavar="GROUP/NAME")] = None,
    key: Annotated[str, Option(metavar="NAME", help="Each key has its own comment.")] = "",
    api_url: Annotated[str | None, Option(metavar="URL", help="Of your own server.")] = None,
    as_json: Json = False,
) -> None:
    """Post a verdict on a pull request, in place of the one before."""
    from rsi_pipeline.loop.publish.hosts import GitHub, GitLab

    if bool(github) == bool(gitlab):
        raise RsiError("Give exactly one of --github and --gitlab.")
    try:
        repository = Repository(github=github, gitlab=gitlab, api_url=api_url)
    except ValidationError as error:
        raise RsiError(f"{explain(error)}. Check the options.") from None
    text = read_text(file).strip() or NO_REPORT
    (GitHub if github else GitLab)(repository, "").comment(number, key, text)
    tell({"number": number}, as_json, f"Commented on {github or gitlab}, number {number}.")


def _keep_to_its_store(agent: Agent) -> None:
    """The store counts the tries, so a test from another folder must not start a new one."""
    homes = (folder / ".rsi" for folder in (Path.cwd(), agent.folder, *agent.folder.parents))
    if not os.environ.get("RSI_HOME") and (home := next(filter(Path.is_dir, homes), None)):
        os.environ["RSI_HOME"] = str(home)


def _on_model(agent: Agent, name: str) -> Agent:
    from rsi_pipeline.models.profiles import renamed

    config = agent.config
    if name == config.models.agent.name:
        return agent
    models = config.models.model_copy(update={"agent": renamed(config.models.agent, name)})
    return replace(agent, config=config.model_copy(update={"models": models}))


def _clear(report: Path, folder: Path, prompt: Path | None) -> None:
    """Runs first, so that a bad path costs nothing and a failed test leaves no old verdict."""
    inputs = [prompt] if prompt else []
    with suppress(RsiError):  # reported later
        agent = load_agent(folder)
        inputs += [*agent.prompt_files, agent.rubric_file]
    is_theirs = report.resolve() in {file.resolve() for file in inputs}
    if report.is_file() and report.resolve().is_relative_to(folder.resolve()):
        is_theirs |= report.suffix != ".md" and report.stat().st_size > 0
    if is_theirs:
        raise RsiError(f"--markdown would overwrite {report}. Name another file.")
    report.write_text("")

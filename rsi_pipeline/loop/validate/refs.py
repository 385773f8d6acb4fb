"""The agent on its base branch and on another git ref, as `rsi test --ref` compares them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.git import git
from rsi_pipeline.config import AgentConfig, load_config
from rsi_pipeline.config.agent import Agent, load_agent, schema_of
from rsi_pipeline.config.sources import Redaction
from rsi_pipeline.loop.validate.checkouts import Branch, checked_out, in_checkout, work_tree_of

SWITCH = "Switch to the base branch, and test the change from there."
# What a change may set. The rest says how it is tested, and comes from the base branch.
OWN_KEYS, OWN_RUNNER = ("prompt", "components"), ("python", "command", "interpreter", "temperature")


@contextmanager
def sides_of(
    agent: Agent, ref: str, base: str | None, model: str | None, api_base: str | None
) -> Iterator[tuple[Agent, Agent, Branch]]:
    """Both agents read their traces from the agent's own folder."""
    top = work_tree_of(agent)
    if not (shallow := git(top, "rev-parse", "--is-shallow-repository", check=False)):
        raise RsiError(f"--ref needs a git repository, and {agent.folder} is in none.")
    if shallow.strip() == "true":
        raise RsiError("--ref needs the repository's history. Run `git fetch --unshallow`.")
    commits = _commit(top, [base] if base else _bases(agent, top), "--base"), _commit(top, [ref])
    with checked_out(agent, top, *commits) as branch:
        if not (branch.before.folder / "agent.yaml").is_file():
            raise RsiError("The base branch has no agent.yaml, so no baseline. Merge that first.")
        before = replace(load_agent(branch.before.folder, model, api_base), folder=agent.folder)
        before = _with_todays_traces(before, agent, branch)
        after = replace(before, config=_changed(before.config, branch, api_base))
        if not before.config.runner.is_own_agent:  # then it shapes the reply, and is no check
            after = replace(
                after,
                output_schema=schema_of(branch.after.folder, load_config(branch.after.folder)),
            )
        path = os.environ.get("PYTHONPATH", "")
        os.environ["PYTHONPATH"] = branch.before.python_path  # for the baseline's graders
        try:
            yield in_checkout(before, branch.before), in_checkout(after, branch.after), branch
        finally:
            os.environ["PYTHONPATH"] = path


def _with_todays_traces(before: Agent, today: Agent, branch: Branch) -> Agent:
    """The traces go into a store that outlasts the test, and they hold its answers."""
    diff = "--literal-pathspecs", "diff", "--quiet", branch.before.commit, "--", *branch.data
    if branch.data and git(branch.before.work_tree, *diff, check=False) is None:
        raise RsiError(
            f"The change edits {branch.data[0]}, which holds the test's answers. {SWITCH}"
        )
    if before.fields != today.fields:
        raise RsiError(f"The base branch has other `fields` than your work tree. {SWITCH}")
    old, new = before.config.redact, today.config.redact
    strictest = Redaction(
        enabled=old.enabled or new.enabled,
        patterns=new.patterns | old.patterns,
        keep=[value for value in new.keep if value in old.keep],
    )
    own = {key: getattr(today.config, key) for key in ("traces", "inputs", "encoding")}
    return replace(before, config=before.config.model_copy(update=own | {"redact": strictest}))


def _changed(config: AgentConfig, branch: Branch, api_base: str | None) -> AgentConfig:
    """`--model` does not override a model that the change sets, or that would go untested."""
    old, new = (load_config(side.folder, None, api_base) for side in (branch.before, branch.after))
    runner = config.runner.model_copy(update={key: getattr(new.runner, key) for key in OWN_RUNNER})
    model = config.models.agent if new.models.agent == old.models.agent else new.models.agent
    own = {key: getattr(new, key) for key in OWN_KEYS}
    models = config.models.model_copy(update={"agent": model})
    return config.model_copy(update=own | {"runner": runner, "models": models})


def _bases(agent: Agent, top: Path) -> list[str]:
    """The names that the base branch may have here. A host's copy goes before a local one."""
    repository = agent.config.repository
    default = git(top, "symbolic-ref", "--short", "refs/remotes/origin/HEAD", check=False) or ""
    usual = [*filter(None, [default.strip().removeprefix("origin/")]), "main", "master"]
    names = [repository.base] if repository and repository.base else usual
    is_hosted = repository and not (repository.git and (agent.folder / repository.git).exists())
    places = ("origin/", "") if is_hosted else ("", "origin/")
    return [f"{place}{name}" for name in dict.fromkeys(names) for place in places]


def _commit(top: Path, names: list[str], option: str = "--ref") -> str:
    for name in names:
        asked = "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
        if found := git(top, *asked, check=False):
            return found.strip()
    raise RsiError(
        f"{top} has no branch or commit {' or '.join(names)}. Fetch it, or change {option}."
    )

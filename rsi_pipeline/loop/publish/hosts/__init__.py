"""Finds where an agent's prompts and its rubric live."""

import re
from pathlib import Path

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.git import path_in_checkout, repository_around
from rsi_pipeline.config import Component
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.team import BRANCH_PREFIX
from rsi_pipeline.loop.publish.hosts.components import Components
from rsi_pipeline.loop.publish.hosts.constants import Constant
from rsi_pipeline.loop.publish.hosts.folder import Folder
from rsi_pipeline.loop.publish.hosts.git import Git
from rsi_pipeline.loop.publish.hosts.github import GitHub
from rsi_pipeline.loop.publish.hosts.gitlab import GitLab
from rsi_pipeline.loop.publish.hosts.host import Host
from rsi_pipeline.loop.publish.hosts.keys import Key, KeyInFile
from rsi_pipeline.loop.publish.hosts.tools import ToolsFile

# Files that an added rule would break, and templates of such files, such as app.json.j2.
CODE_OR_DATA = re.compile(
    r"(?i)\.(pyi?|ipynb|[cm]?[jt]sx?|json[l5c]?|ya?ml|toml|ini|cfg|env|properties|xml|poml|plist"
    r"|baml|go|rs|rb|php|java|kts?|scala|cs|swift|dart|[ch](?:pp)?|cc|exs?|lua|sh|sql|tf|vue|svelte)"
    r"(?:\.(?:j2|jinja2?|tmpl))?(?:#|$)"
)


def of_prompts(agent: Agent, home: Path, *, on_disk: bool = False) -> Host:
    def of(prompt: Component) -> Host:
        host = of_file(agent, home, prompt.file, prompt.path, on_disk)
        if prompt.key:
            place = Constant if prompt.file.lower().endswith(".py") else Key
            return KeyInFile(host, place(prompt.file, prompt.key))
        _require_text_file(prompt.prompt)
        _require_text_file(prompt.path or "")
        return host

    hosts = {name: of(prompt) for name, prompt in agent.config.prompts.items()}
    return hosts.get("") or Components(hosts)


def prompt_on_disk(agent: Agent, home: Path) -> str:
    return of_prompts(agent, home, on_disk=True).baseline()


def of_rubric(agent: Agent, home: Path) -> Host:
    path = agent.config.repository.rubric_path if agent.config.repository else None
    return of_file(agent, home, agent.config.rubric, path)


def of_tools(agent: Agent, home: Path) -> ToolsFile:
    if not agent.config.tools:
        raise RsiError(f"{agent.name} has no file of tools. Set `tools` in its agent.yaml.")
    return ToolsFile(of_file(agent, home, agent.config.tools, None))


def _require_text_file(name: str) -> None:
    if found := CODE_OR_DATA.search(name):
        fix = "Move the prompt to a text file that your code reads, and set `prompt` to that"
        if re.fullmatch(r"(?i)\.(py|json|ya?ml)", found[0]):
            fix = f"Name the string that holds the prompt, as in `prompt: {name}#NAME`"
        raise RsiError(f"{name} is code or data, which an added rule would break. {fix}.")


def of_file(
    agent: Agent, home: Path, name: str, path: str | None, on_disk: bool = False
) -> Folder | Git | GitHub | GitLab:
    if agent.config.repository is None or on_disk:
        return Folder(agent.code_folder / name, home / "proposals" / agent.name)
    return of_repository(agent, home, path or path_in_checkout(agent.folder / name) or name)


def of_repository(agent: Agent, home: Path, path: str = "") -> Git | GitHub | GitLab:
    repository, proposals = agent.config.repository, home / "proposals" / agent.name
    if repository is None:
        raise RsiError(f"{agent.name} has no `repository`. Name one in its agent.yaml.")
    if repository.git is None:
        return GitHub(repository, path) if repository.github else GitLab(repository, path)
    nearby = agent.folder / Path(repository.git).expanduser()
    url = repository_around(nearby) if nearby.exists() else repository.git
    return Git(url, repository, path, home / "repositories" / f"{agent.name}.git", proposals)


def branch_for(agent: Agent, change: str) -> str:
    repository = agent.config.repository
    return f"{repository.branch_prefix if repository else BRANCH_PREFIX}{agent.name}/{change}"

"""Finds where an agent's prompts and its rubric live."""

from pathlib import Path

from rsi_pipeline.config import Agent, Component
from rsi_pipeline.errors import RsiError
from rsi_pipeline.publish.components import Components
from rsi_pipeline.publish.folder import Folder
from rsi_pipeline.publish.git import Git, path_in_checkout, repository_around
from rsi_pipeline.publish.github import GitHub
from rsi_pipeline.publish.gitlab import GitLab
from rsi_pipeline.publish.host import Host
from rsi_pipeline.publish.keys import Key, KeyInFile


def of_prompts(agent: Agent, home: Path, *, on_disk: bool = False) -> Host:
    def of(prompt: Component) -> Host:
        host = of_file(agent, home, prompt.file, prompt.path, on_disk=on_disk)
        return KeyInFile(host, Key(prompt.file, prompt.key)) if prompt.key else host

    hosts = {name: of(prompt) for name, prompt in agent.config.prompts.items()}
    return hosts.get("") or Components(hosts)


def of_file(
    agent: Agent, home: Path, name: str, path: str | None, *, on_disk: bool = False
) -> Host:
    if agent.config.repository is None or on_disk:
        return Folder(agent.folder / name, home / "proposals" / agent.name)
    return of_repository(agent, home, path or path_in_checkout(agent.folder / name) or name)


def of_repository(agent: Agent, home: Path, path: str = "") -> Git | GitHub | GitLab:
    repository, proposals = agent.config.repository, home / "proposals" / agent.name
    if repository is None:
        raise RsiError(f"{agent.name} has no `repository`. Name one in its agent.yaml.")
    if repository.git is None:
        return GitHub(repository, path) if repository.github else GitLab(repository, path)
    nearby = agent.folder / Path(repository.git).expanduser()
    url = repository_around(nearby) if nearby.exists() else repository.git
    return Git(url, repository.base, path, home / "repositories" / f"{agent.name}.git", proposals)

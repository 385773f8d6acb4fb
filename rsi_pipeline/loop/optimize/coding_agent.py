"""Hands a brief to a coding agent, in a copy of the repository that holds no trace."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from rsi_pipeline._util.commands import CommandFailed, run
from rsi_pipeline._util.git import git
from rsi_pipeline._util.text import one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.triage import Dispatch
from rsi_pipeline.loop.publish import hosts
from rsi_pipeline.loop.publish.hosts.host import Remote
from rsi_pipeline.loop.validate.checkouts import data_in

# On a pushed branch these run at once, with the repository's secrets, before any person looks.
CI_FILES = (".github/", ".gitlab-ci.yml", ".gitlab/")
SHORTEST_SECRET = 16  # a shorter value is likelier a setting


@dataclass(frozen=True)
class Written:
    """A change that has passed the team's tests, in a bare repository of our own."""

    repository: Path
    remote: Remote
    base: str
    branch: str

    def git(self, *arguments: str) -> str:
        return (git(self.repository, *arguments, errors="replace") or "").strip()

    def patch(self) -> str:
        return self.git("diff", "--no-ext-diff", "--no-color", self.base, self.branch)

    def push(self) -> None:
        pushed = "push", "--quiet", "--", self.remote.url, self.branch
        git(self.repository, *pushed, secret=self.remote.header)


@contextmanager
def written(
    agent: Agent, home: Path, settings: Dispatch, branch: str, title: str, brief: str
) -> Iterator[Written]:
    """Raises CommandFailed with the reason where there is no change to push.

    The agent controls its copy's hooks and config, so no git command of ours runs there once it
    has started. Only its files are read. The copy has no history, since that may hold traces.
    """
    host = hosts.of_repository(agent, home)
    with _scratch() as ours, _scratch() as theirs:
        change = Written(Path(ours), host.remote(), host.base, branch)
        work, tested, brief_file = (
            Path(theirs, n).resolve() for n in ("work", "tested", "brief.md")
        )
        brief_file.write_text(brief, "utf-8")

        def step(name: str, command: list[str] | None, folder: Path, stdin: str = "") -> None:
            words = [word.replace("{brief}", str(brief_file)) for word in command or []]
            run(name, words, folder, stdin, settings.timeout_seconds, settings.env)

        only_base = "--bare", "--quiet", "--single-branch", f"--branch={change.base}"
        git(home, "clone", *only_base, "--", change.remote.url, ours, secret=change.remote.header)
        hidden = _lay_out(agent, change, work)
        step("coding agent", settings.command, work, brief)
        _commit(change, work, hidden, title, settings.env)
        git(home, "clone", "--quiet", "--no-hardlinks", "-b", branch, ours, str(tested))
        git(tested, "remote", "remove", "origin")
        step("test", settings.test, tested)
        yield change


def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="rsi-", ignore_cleanup_errors=True)


def _in(change: Written, work: Path, *arguments: str, stdin: str = "") -> str:
    ours = f"--git-dir={change.repository}", "--work-tree=.", "--literal-pathspecs"
    return (git(work, *ours, *arguments, stdin=stdin) or "").strip()


def _lay_out(agent: Agent, change: Written, work: Path) -> list[str]:
    """Gives the names of the files that it has left out."""
    work.mkdir()
    _in(change, work, "read-tree", "--reset", "-u", change.base)
    for name in (hidden := data_in(agent, work)):
        (work / name).unlink(missing_ok=True)
    git(work, "init", "--quiet", f"--initial-branch={change.base}")
    git(work, "add", "--all", "--force")
    git(work, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "--allow-empty", "-m", "Start")
    return hidden


def _commit(change: Written, work: Path, hidden: list[str], title: str, shown: list[str]) -> None:
    def own(*arguments: str, stdin: str = "") -> str:
        return _in(change, work, *arguments, stdin=stdin)

    own("add", "--all")
    if hidden:
        listed = "--pathspec-from-file=-", "--pathspec-file-nul"
        own("reset", "--quiet", change.base, *listed, stdin="\0".join(hidden))
    changed = own("diff", "--cached", "--name-only", "--no-renames", "-z", change.base).split("\0")
    if not any(changed):
        raise CommandFailed("The coding agent changed nothing")
    if touched := next((name for name in changed if name.startswith(CI_FILES)), None):
        raise CommandFailed(f"The coding agent changed {one_line(touched)}, which CI would run")
    for name in set(shown) - {"HOME"}:
        value = os.environ.get(name, "")
        search = (f"--git-dir={change.repository}", "grep", "--cached", "--quiet", "-F", "-f", "-")
        is_secret = len(value) >= SHORTEST_SECRET
        if is_secret and git(change.repository, *search, stdin=value, check=False) is not None:
            raise CommandFailed(f"The coding agent's files hold the value of {name}")
    message = f"{title}\n\nBranch: {change.branch}"
    commit = own("commit-tree", own("write-tree"), "-p", change.base, "-m", message)
    own("update-ref", f"refs/heads/{change.branch}", commit)

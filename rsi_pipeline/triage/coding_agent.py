"""Hands a brief to a coding agent in a fresh clone, and pushes its change if the tests pass."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from rsi_pipeline._util.commands import CommandFailed, run
from rsi_pipeline._util.git import git
from rsi_pipeline._util.text import one_line
from rsi_pipeline.config.triage import Dispatch
from rsi_pipeline.loop.publish.hosts.host import Draft, Remote

# On a pushed branch these run at once, with the repository's secrets, before any person looks.
CI_FILES = (".github/", ".gitlab-ci.yml", ".gitlab/")
SHORTEST_SECRET = 16  # a shorter value is likelier a setting


def push_fix(settings: Dispatch, remote: Remote, base: str, draft: Draft, brief: str) -> None:
    """Raises CommandFailed with the reason where nothing is pushed.

    The agent controls its clone's hooks and config, so no git command of ours runs there. Only
    its files are read, into a bare copy from which the push is made.
    """
    with TemporaryDirectory(prefix="rsi-", ignore_cleanup_errors=True) as scratch:
        top, brief_file = Path(scratch), Path(scratch, "brief.md")
        ours, work, tested = top / "ours.git", top / "work", top / "tested"
        brief_file.write_text(brief, "utf-8")

        def step(name: str, command: list[str] | None, folder: Path, stdin: str = "") -> None:
            words = [word.replace("{brief}", str(brief_file)) for word in command or []]
            run(name, words, folder, stdin, settings.timeout_seconds, settings.env)

        only_base = ("--quiet", "--single-branch", f"--branch={base}")
        git(top, "clone", "--bare", *only_base, "--", remote.url, str(ours), secret=remote.header)
        git(top, "clone", "--no-hardlinks", *only_base, str(ours), str(work))
        git(work, "remote", "remove", "origin")
        step("coding agent", settings.command, work, brief)
        _commit(ours, work, base, draft, settings.env)
        git(top, "clone", "--quiet", "--no-hardlinks", "-b", draft.branch, str(ours), str(tested))
        git(tested, "remote", "remove", "origin")
        step("test", settings.test, tested)
        git(ours, "push", "--quiet", "--", remote.url, draft.branch, secret=remote.header)


def _commit(ours: Path, work: Path, base: str, draft: Draft, shown: list[str]) -> None:
    def own(*arguments: str) -> str:
        return (git(work, f"--git-dir={ours}", "--work-tree=.", *arguments) or "").strip()

    own("read-tree", base)
    own("add", "--all")
    changed = own("diff", "--cached", "--name-only", "--no-renames", "-z", base).split("\0")
    if not any(changed):
        raise CommandFailed("The coding agent changed nothing")
    if touched := next((name for name in changed if name.startswith(CI_FILES)), None):
        raise CommandFailed(f"The coding agent changed {one_line(touched)}, which CI would run")
    for name in set(shown) - {"HOME"}:
        value = os.environ.get(name, "")
        search = (f"--git-dir={ours}", "grep", "--cached", "--quiet", "-F", "-f", "-")
        is_secret = len(value) >= SHORTEST_SECRET
        if is_secret and git(ours, *search, stdin=value, check=False) is not None:
            raise CommandFailed(f"The coding agent's files hold the value of {name}")
    message = f"{draft.title}\n\nBranch: {draft.branch}"
    commit = own("commit-tree", own("write-tree"), "-p", base, "-m", message)
    own("update-ref", f"refs/heads/{draft.branch}", commit)

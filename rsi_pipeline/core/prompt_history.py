"""The prompts that a team has had, by which its own text is told from a run's in a logged one."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from rsi_pipeline._util.text import strings
from rsi_pipeline.core.logged_prompts import NEVER, holds, lines_of
from rsi_pipeline.core.placeholders import values_in
from rsi_pipeline.core.records import Trace

MOST_COMMITS = 10


class History:
    def __init__(self, prompts: Iterable[str]) -> None:
        """Today's comes last."""
        self._newest_first = list(dict.fromkeys(reversed(list(prompts))))
        self._lines = lines_of(self._newest_first)

    def values(self, trace: Trace, today: str) -> dict[str, str]:
        """By the template that explains most of it, or a deleted line would pass for a value."""
        templates = dict.fromkeys((today, *self._newest_first))
        found = (values_in(each, trace.prompt or "") for each in templates)
        return min(filter(None, found), key=lambda v: sum(map(len, v.values())), default={})

    def with_context(self, trace: Trace) -> Trace:
        lines = [line.strip() for line in (trace.prompt or "").splitlines()]
        if not (added := [line for line in lines if line and line not in self._lines]):
            return trace
        asked = lines_of(strings(trace.input))
        again = added = [line for line in added if line not in asked]
        # The others may be instructions of an unknown earlier prompt, which no rerun is given.
        if not any(holds(each, str(trace.prompt), by_line=True) for each in self._newest_first):
            again = []
        return trace.but(context="\n".join(added), context_of_reruns="\n".join(again))


def texts_in_git(file: Path) -> list[str]:
    """Oldest first."""
    with suppress(OSError, subprocess.CalledProcessError):
        commits = _git(file, "log", f"-{MOST_COMMITS}", "--reverse", "--format=%H", "--", file.name)
        return [_git(file, "show", f"{commit}:./{file.name}") for commit in commits.split()]
    return []


def changed_in_git(file: Path) -> datetime:
    with suppress(OSError, subprocess.CalledProcessError):
        if _git(file, "diff", "--no-ext-diff", "--name-only", "HEAD", "--", file.name):
            return datetime.fromtimestamp(file.stat().st_mtime, UTC)
        commits = _git(file, "log", "-2", "--format=%ct", "--", file.name).split()
        if commits[1:]:  # its first commit is no edit
            return datetime.fromtimestamp(int(commits[0]), UTC)
    return NEVER


def _git(file: Path, *arguments: str) -> str:
    command = ["git", "-C", str(file.parent), *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")

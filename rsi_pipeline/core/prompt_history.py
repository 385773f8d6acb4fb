"""The team's earlier prompts. They show which lines of a logged prompt the team wrote."""

import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from rsi_pipeline._util.git import git
from rsi_pipeline._util.text import strings
from rsi_pipeline.core.logged_prompts import NEVER, holds, lines_of
from rsi_pipeline.core.placeholders import values_in
from rsi_pipeline.core.records import Trace

MOST_COMMITS = 10


class History:
    def __init__(self, prompts: Iterable[str]) -> None:
        """`prompts` are oldest first."""
        self._newest_first = list(dict.fromkeys(reversed(list(prompts))))
        self._lines = lines_of(self._newest_first)

    def values(self, trace: Trace, today: str) -> dict[str, str]:
        """Uses the template that fits best, so that a deleted line is not taken for a value."""
        templates = dict.fromkeys((today, *self._newest_first))
        found = (values_in(each, trace.prompt or "") for each in templates)
        return min(filter(None, found), key=lambda v: sum(map(len, v.values())), default={})

    def template_of(self, logged: str, today: str) -> str | None:
        """The longest prompt that the logged one holds, so that a deleted line is not kept."""
        held = (each for each in (today, *self._newest_first) if holds(each, logged, by_line=True))
        return max(held, key=len, default=None)

    def with_context(self, trace: Trace) -> Trace:
        lines = [line.strip() for line in (trace.prompt or "").splitlines()]
        if not (added := [line for line in lines if line and line not in self._lines]):
            return trace
        asked = lines_of(strings(trace.input))
        again = added = [line for line in added if line not in asked]
        # Unless a known prompt fits, the lines may be old instructions, which reruns must not get.
        if not any(holds(each, str(trace.prompt), by_line=True) for each in self._newest_first):
            again = []
        return trace.but(context="\n".join(added), context_of_reruns="\n".join(again))


def texts_in_git(file: Path) -> list[str]:
    """The file's latest committed versions, oldest first."""
    commits = _about(file, "log", f"-{MOST_COMMITS}", "--reverse", "--format=%H")
    if not commits:
        return []
    names, header = "".join(f"{commit}:./{file.name}\n" for commit in commits), uuid.uuid4().hex
    command = "cat-file", f"--batch={header}"
    output = git(file.parent, *command, stdin=names, check=False, errors="replace") or ""
    texts = [text.removesuffix("\n") for text in output.split(f"{header}\n")[1:]]
    return texts if len(texts) == len(commits) else []  # one of the commits deleted the file


def changed_in_git(file: Path) -> datetime:
    if _about(file, "diff", "--no-ext-diff", "--name-only", "HEAD"):
        return datetime.fromtimestamp(file.stat().st_mtime, UTC) if file.exists() else NEVER
    times = _about(file, "log", "-2", "--format=%ct")  # the first commit is not an edit
    return datetime.fromtimestamp(int(times[0]), UTC) if times[1:] else NEVER


def _about(file: Path, *command: str) -> list[str]:
    return (git(file.parent, *command, "--", file.name, check=False) or "").split()

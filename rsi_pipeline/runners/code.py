"""Notices a change to the agent's own code, which makes earlier reruns and evidence invalid."""

import hashlib
import os
import re
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent, Checkout
from rsi_pipeline.store.marks import Marks

# Data files are left out, because an agent may write them as it runs.
SOURCE = re.compile(r"\.(py|[mc]?[jt]sx?|go|rs|rb|java|kt|scala|cs|php|sh|exs?|swift|c|cpp|h)$")
NOT_ITS_OWN = {"node_modules", "site-packages", "__pycache__", "target", "vendor"}
MARK = "imported modules"


class Code:
    """The source files around the agent, and the modules elsewhere that its runs have imported."""

    def __init__(self, agent: Agent, marks: Marks) -> None:
        settings, self._marks, self._lock = agent.config.runner, marks, threading.Lock()
        words = [(settings.python or "").rpartition(":")[0], *(settings.command or [])]
        named = [agent.code_folder / word for word in words if len(word) < 255 and "\0" not in word]
        named = [file.resolve() for file in named if file.is_file()]
        folders = {agent.code_folder, *(file.parent for file in named if SOURCE.search(file.name))}
        files = {*named, *(file for folder in folders for file in _sources(folder))}
        self._nearby = set(map(str, files))

        self._checkout = agent.checkout
        if agent.checkout:  # its paths are temporary, so the store must not learn them
            self.version = digest(sorted(map(_digest, files)), agent.checkout.tree)
            return

        # The list of modules grows as runs import more, so only a change to a known one counts.
        self._seen = marks.get(MARK) or {"changes": 0, "files": {}}
        if any(_digest(name) != was for name, was in self._seen["files"].items()):
            files_now = {name: _digest(name) for name in self._seen["files"]}
            self._seen = {"changes": self._seen["changes"] + 1, "files": files_now}
            marks.set(MARK, self._seen)
        self.version = digest(sorted(map(_digest, files)), self._seen["changes"])

    def note(self, imported: Iterable[str]) -> None:
        if self._checkout:
            return _require_own(self._checkout, imported)
        with self._lock:
            if new := set(imported) - self._nearby - self._seen["files"].keys():
                self._seen["files"] |= {name: _digest(name) for name in new}
                self._marks.set(MARK, self._seen)


def _require_own(checkout: Checkout, imported: Iterable[str]) -> None:
    for file in (Path(name) for name in imported if Path(name).is_relative_to(checkout.work_tree)):
        own = checkout.root / file.relative_to(checkout.work_tree)
        if own.resolve() != file:  # a library in the work tree is linked
            raise RsiError(
                f"The agent imports {file} from your work tree, and not from the commit under "
                "test. Take that folder off sys.path, or add it by a path from __file__."
            )


def _sources(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if name[0] != "." and name not in NOT_ITS_OWN
            # Skip virtual environments, and stores, which hold clones of the repository.
            if not any(Path(parent, name, sign).exists() for sign in ("pyvenv.cfg", "locks"))
        ]
        yield from (Path(parent, name) for name in names if SOURCE.search(name))


def _digest(file: str | Path) -> str:
    try:
        with Path(file).open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()[:16]
    except OSError:
        return "gone"
